# The image in which Docker or Podman runs commands. Any image with python3 and bash will do.
FROM python:3.12-slim
RUN pip install --no-cache-dir duckdb matplotlib numpy openpyxl pandas pillow pypdf python-docx
