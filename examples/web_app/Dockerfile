# From the top of the checkout: docker build -f examples/web_app/Dockerfile -t help-desk .
FROM python:3.13-slim
RUN --mount=target=/nola pip install --no-cache-dir /nola/runtime fastapi uvicorn
WORKDIR /app
COPY nola.config.py examples/web_app/app.pyn ./
COPY examples/nola.replay.jsonl examples/
ENV NOLA_CONFIG=/app/nola.config.py
USER nobody
CMD ["uvicorn", "app:app", "--host", "0.0.0.0"]
