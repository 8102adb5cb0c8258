"""A loopback stand-in for Open-Meteo, with its documented matching rules and its known quirks.

Use it as `with WeatherService() as service: weather_tool(service.forecast_url, service.geocoding_url)`.
"""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


def place(name, admin1, country, country_code, timezone, latitude, longitude, population=0, language="en"):
    return {field: value for field, value in locals().items() if value}  # The real service omits zeros too.


PLACES = [
    place("Paris", "Texas", "United States", "US", "America/Chicago", 33.66, -95.56, 25_000),
    place("Paris", "Île-de-France", "France", "FR", "Europe/Paris", 48.85, 2.35, 2_100_000),
    place("Beijing", "Beijing", "China", "CN", "Asia/Shanghai", 39.91, 116.4, 19_000_000),
    place("Yorkton", "Saskatchewan", "Canada", "CA", "America/Regina", 51.21, -102.46, 16_000),
    place("York", "Nebraska", "United States", "US", "America/Chicago", 40.87, -97.59, 8_000),
    place("Greenwich", "England", "United Kingdom", "GB", "Europe/London", 51.48, 0),
    place("Kiritimati", "Line Islands", "Kiribati", "KI", "Pacific/Kiritimati", 1.87, -157.43, 7_000),
    place("Pago Pago", "Eastern", "American Samoa", "AS", "Pacific/Pago_Pago", -14.28, -170.7, 11_000),
    place("北京", "重庆市", "中国", "CN", "Asia/Shanghai", 30.73, 108.67, language="zh"),
    place("北京市", "北京市", "中国", "CN", "Asia/Shanghai", 39.91, 116.4, 19_000_000, language="zh"),
    place("杭州", "浙江", "中国", "CN", "Asia/Shanghai", 30.29, 120.16, 9_000_000, language="zh"),
]
DAILY = {
    "weather_code": 61,
    "temperature_2m_min": 12.5,
    "temperature_2m_max": 21.0,
    "precipitation_sum": 3.2,
    "precipitation_probability_max": 80,
    "wind_speed_10m_max": 14.0,
}
CURRENT = {"weather_code": 3, "temperature_2m": 18.4, "relative_humidity_2m": 65}


class WeatherService:
    def __init__(self):
        self.daily = dict(DAILY)
        self.understands_regions = True
        # By path, a (status, body) to send instead of the usual reply.
        self.faults = {}
        # Each request, as (path, query).
        self.requests = []

    def __enter__(self):
        service = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                status, body = service.reply(url.path, dict(parse_qsl(url.query)))
                self.send_response(status)
                self.end_headers()
                self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

            def log_message(self, *args):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{self.server.server_port}"
        self.forecast_url, self.geocoding_url = f"{address}/v1/forecast", f"{address}/v1/search"
        return self

    def __exit__(self, *error):
        self.server.shutdown()
        self.server.server_close()

    def reply(self, path, query):
        self.requests.append((path, query))
        return self.faults.get(path) or (200, self.search(query) if path == "/v1/search" else self.forecast(query))

    def search(self, query):
        name, _, region = query["name"].partition(", ") if self.understands_regions else (query["name"], "", "")
        results = [
            place
            for place in PLACES
            if place["language"] == query.get("language", "en")
            and (place["name"].lower().startswith(name.lower()) if len(name) > 2 else place["name"] == name)
            and region in ("", place["admin1"], place["country"], place["country_code"])
        ]
        return {"results": results} if results else {"generationtime_ms": 0.1}

    def forecast(self, query):
        reply = {"daily": {"time": [query["start_date"]]}}
        reply["daily"] |= {name: [self.daily[name]] for name in query["daily"].split(",")}
        if "current" in query:
            reply["current"] = {name: CURRENT[name] for name in query["current"].split(",")}
        return reply
