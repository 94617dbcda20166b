# The gateway by default; `worker` or any other command goes after the image's name. See docs/operations.md.
FROM python:3.12-slim AS build
RUN python -m venv /opt/purser
COPY . /source
RUN /opt/purser/bin/pip install --no-cache-dir --constraint /source/constraints.txt "/source[cluster,discord,email,pdf]"

FROM python:3.12-slim
# Fonts for PDFs and charts in every script. They are under the SIL Open Font License.
RUN apt-get update && apt-get install -y --no-install-recommends fonts-noto-core fonts-noto-cjk && rm -rf /var/lib/apt/lists/*
RUN useradd --create-home --uid 10001 purser && install -d -m 700 -o purser -g purser /data /data/purser
COPY --from=build /opt/purser /opt/purser
# With these, data_dir is /data/purser unless the config says otherwise.
ENV PATH=/opt/purser/bin:$PATH PURSER_CONFIG=/etc/purser/config.toml XDG_DATA_HOME=/data PYTHONUNBUFFERED=1
USER purser
WORKDIR /data
VOLUME /data
EXPOSE 8080
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/readyz', timeout=10)"]
ENTRYPOINT ["purser"]
CMD ["serve"]
