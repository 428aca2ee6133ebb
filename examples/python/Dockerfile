FROM python:3.13-slim
WORKDIR /app
COPY requirements.txt .
RUN pip install --no-cache-dir -r requirements.txt
COPY . .
RUN python3 -m grpc_tools.protoc -I proto --python_out=. --grpc_python_out=. proto/kubeauth/plugin/v1/*.proto
USER 65532:65532
ENTRYPOINT ["python3", "/app/main.py"]
