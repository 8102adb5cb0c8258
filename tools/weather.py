"""`get_weather`, from Open-Meteo."""

import datetime
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from ..common.extras import require
from ..common.http import http_client
from .traits import Builtin, NothingDone, read_only

FORECAST_URL = "https://api.open-meteo.com/v1/forecast"
GEOCODING_URL = "https://geocoding-api.open-meteo.com/v1/search"
DAYS_BACK, DAYS_AHEAD = 93, 15
MAX_CITY_CHARS = 200
TIMEOUT_SECONDS = 10

Json = dict[str, Any]

_DAY_WORDS = {
    -2: "day before yesterday|前天",
    -1: "yesterday|昨天|昨日",
    0: "|today|now|tonight|今天|今日|今晚|现在",
    1: "tomorrow|明天|明日",
    2: "day after tomorrow|后天|後天",
    3: "大后天|大後天",
}
_CONDITIONS = {
    0: "clear", 1: "mostly clear", 2: "partly cloudy", 3: "overcast", 45: "fog", 48: "freezing fog",
    51: "light drizzle", 53: "drizzle", 55: "heavy drizzle", 56: "light freezing drizzle", 57: "freezing drizzle",
    61: "light rain", 63: "rain", 65: "heavy rain", 66: "light freezing rain", 67: "freezing rain",
    71: "light snow", 73: "snow", 75: "heavy snow", 77: "snow grains",
    80: "light showers", 81: "showers", 82: "violent showers", 85: "light snow showers", 86: "heavy snow showers",
    95: "thunderstorm", 96: "thunderstorm with hail", 99: "thunderstorm with heavy hail",
}  # fmt: skip
_DAILY = {
    "weather_code": "{}",
    "temperature_2m_min": "low {}°C",
    "temperature_2m_max": "high {}°C",
    "precipitation_sum": "precipitation {} mm",
    "precipitation_probability_max": "chance of precipitation {}%",
    "wind_speed_10m_max": "wind up to {} km/h",
}
_CURRENT = {"weather_code": "{}", "temperature_2m": "{}°C", "relative_humidity_2m": "humidity {}%"}


def weather_tool(
    forecast_url: str = FORECAST_URL, geocoding_url: str = GEOCODING_URL, api_key: str | None = None
) -> Builtin:
    """With a key, the default addresses become Open-Meteo's commercial ones."""

    def get_weather(city: str, date: str = "today") -> str:
        """Get a city's weather. date is today, tomorrow or YYYY-MM-DD."""
        place = _find_place(city, partial(_ask, geocoding_url, api_key))
        zone = place.get("timezone", "UTC")
        today = _today_in(zone)
        day = _read_date(date, today)
        forecast = _ask(
            forecast_url,
            api_key,
            # Geocoding leaves out a field whose value is zero.
            latitude=place.get("latitude", 0),
            longitude=place.get("longitude", 0),
            timezone=zone,
            start_date=day.isoformat(),
            end_date=day.isoformat(),
            daily=",".join(_DAILY),
            **({"current": ",".join(_CURRENT)} if day == today else {}),
        )
        daily = _describe({name: values[0] for name, values in forecast.get("daily", {}).items() if values}, _DAILY)
        if not daily:
            raise NothingDone(f"The weather service has no data for {_label(place)} on {day}. Try a nearer date.")
        now = _describe(forecast.get("current", {}), _CURRENT)
        return f"{_label(place)}, {day} ({day:%A}): {daily}." + (f" Now: {now}." if now else "")

    return read_only(Builtin.of(get_weather))


def _ask(url: str, api_key: str | None, **query: str | float) -> Json:
    import httpx2

    if api_key:
        query["apikey"] = api_key
        if url in (FORECAST_URL, GEOCODING_URL):
            url = url.replace("//", "//customer-")
    try:
        with http_client(httpx2.URL(url).host, timeout=TIMEOUT_SECONDS) as client:
            response = client.get(url, params=query)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        # The error's own text may quote the address, and with it the key.
        raise NothingDone(f"Cannot reach the weather service ({type(error).__name__}). Try again later.") from None
    body = None
    with suppress(ValueError):
        body = response.json()
    if not isinstance(body, dict):
        raise NothingDone(f"The weather service gave no usable reply (HTTP {response.status_code}). Try again later.")
    if body.get("error") or not response.is_success:
        reason = str(body.get("reason", f"HTTP {response.status_code}"))
        raise NothingDone(f"The weather service refused: {reason.replace(api_key, '***') if api_key else reason}")
    return body


def _find_place(city: str, geocode: Callable[..., Json]) -> Json:
    if not 0 < len(city.strip()) <= MAX_CITY_CHARS:
        raise NothingDone("Give the name of a city, such as Paris or 北京.")
    name, _, region = (part.strip() for part in unicodedata.normalize("NFKC", city).partition(","))
    if address := re.fullmatch(r"(?:中国)?(?:(.{2,}省|.{2,}自治区) ?)?([\u4e00-\u9fff]{2,})", name):
        name, region = address[2], region or address[1] or ""
    is_chinese = bool(re.search(r"[\u4e00-\u9fff]", name))
    # Two characters match only exactly, and a city may be listed with 市 or without: 北京 alone finds villages.
    stem = re.sub(r"(?<=..)市$", "", name)
    spellings = [stem, f"{stem}市"] if is_chinese else [name]

    def search(qualifier: str) -> list[Json]:
        language = "zh" if is_chinese else "en"
        replies = [geocode(name=spelling + qualifier, language=language, count=100) for spelling in spellings]
        places = [place for reply in replies for place in reply.get("results") or []]
        return sorted(places, key=lambda place: (_only_begins_with(place, stem), -place.get("population", 0)))

    if region and (places := search(f", {region}")):
        return places[0]
    # The service knows a region by its exact names only, and an older one not at all.
    places = search("")
    for place in places:
        if _lies_in(place, region):
            return place
    others = "; ".join(dict.fromkeys(map(_label, places[:5])))
    advice = f"Places of that name: {others}." if others else "Check the spelling, or try its English name."
    raise NothingDone(f"Found no place called {city!r}. {advice}")


def _fold(name: str) -> str:
    bare = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    return re.sub("[省市]$", "", bare.casefold().strip())


def _only_begins_with(place: Json, name: str) -> bool:
    """Search is by prefix, so Bern also finds Bernalillo. Frankfurt am Main is still a whole match for Frankfurt."""
    return bool(re.match(rf"{re.escape(_fold(name))}\w", _fold(place.get("name", ""))))


def _lies_in(place: Json, region: str) -> bool:
    areas = {_fold(place.get(field, "")) for field in ("country", "country_code", "admin1", "admin2")}
    return all(_fold(part) in areas for part in region.split(",") if part.strip())


def _label(place: Json) -> str:
    return ", ".join(dict.fromkeys(place[field] for field in ("name", "admin1", "country") if place.get(field)))


def _today_in(zone: str) -> datetime.date:
    try:
        return datetime.datetime.now(ZoneInfo(zone)).date()
    except ZoneInfoNotFoundError:
        require("web", "On a system with no time zone data, the weather", NothingDone)
        raise


def _read_date(text: str, today: datetime.date) -> datetime.date:
    text = unicodedata.normalize("NFKC", text).strip().lower().removeprefix("the ")
    for days, words in _DAY_WORDS.items():
        if text in words.split("|"):
            return today + datetime.timedelta(days)
    if parts := re.fullmatch(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)[日号]?(?:[t ]\d.*)?", text):
        with suppress(ValueError):
            day = datetime.date(int(parts[1]), int(parts[2]), int(parts[3]))
            if -DAYS_BACK <= (day - today).days <= DAYS_AHEAD:
                return day
    first, last = today - datetime.timedelta(DAYS_BACK), today + datetime.timedelta(DAYS_AHEAD)
    raise NothingDone(f"Give the date as YYYY-MM-DD, from {first} to {last}. Today there is {today:%A} {today}.")


def _describe(values: Json, phrases: dict[str, str]) -> str:
    """The service sends null for what it does not know."""
    if (code := values.get("weather_code")) is not None:
        values = {**values, "weather_code": _CONDITIONS.get(code, f"WMO weather code {code}")}
    return ", ".join(phrase.format(values[name]) for name, phrase in phrases.items() if values.get(name) is not None)
