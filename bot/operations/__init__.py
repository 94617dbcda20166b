"""What an operator needs: health, metrics, backups, retention, personal data and service files."""
