FROM python:3.12-slim
RUN pip install --no-cache-dir onnxruntime
ENV ORT_DISABLE_TELEMETRY=1
WORKDIR /app
COPY predict.py model.onnx ./
USER nobody
ENTRYPOINT ["python", "predict.py", "model.onnx"]
