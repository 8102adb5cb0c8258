FROM python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints-cluster.txt "/source[cluster]" \
    && rm -r /source \
    && useradd --create-home pawl
USER pawl
WORKDIR /home/pawl
EXPOSE 7296
ENTRYPOINT ["pawl", "worker", "--host", "0.0.0.0"]
