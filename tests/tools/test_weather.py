from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from weather_service import WeatherService

from pawl.tools.traits import NothingDone, trait
from pawl.tools.weather import weather_tool


@pytest.fixture
def service():
    with WeatherService() as service:
        yield service


def ask(service, city, api_key=None, **args):
    return weather_tool(service.forecast_url, service.geocoding_url, api_key).invoke({"city": city, **args})


def local_day(zone, days=0):
    return datetime.now(ZoneInfo(zone)).date() + timedelta(days)


def test_today_names_the_place_and_includes_the_present(service):
    day = local_day("Europe/Paris")
    assert ask(service, "Paris") == (
        f"Paris, Île-de-France, France, {day} ({day:%A}): light rain, low 12.5°C, high 21.0°C, precipitation 3.2 mm, "
        "chance of precipitation 80%, wind up to 14.0 km/h. Now: overcast, 18.4°C, humidity 65%."
    )
    assert trait(weather_tool(service.forecast_url, service.geocoding_url), "read_only")


@pytest.mark.parametrize("understands_regions", [True, False])
@pytest.mark.parametrize(
    ("city", "latitude"),
    [
        ("Paris, France", "48.85"),
        ("paris,ile-de-france", "48.85"),
        ("Paris, Texas, US", "33.66"),
        ("York", "40.87"),
        ("Greenwich", "51.48"),
        ("北京", "39.91"),
        ("北京市", "39.91"),
        ("中国北京", "39.91"),
        ("北京，重庆", "30.73"),
        ("杭州市", "30.29"),
        ("浙江省杭州市", "30.29"),
    ],
)
def test_finds_the_place_that_was_meant(service, city, latitude, understands_regions):
    service.understands_regions = understands_regions
    ask(service, city)
    assert service.requests[-1][1]["latitude"] == latitude


@pytest.mark.parametrize(
    ("city", "message"),
    [("Atlantis", "spelling"), ("Paris, Spain", "Paris, Texas, United States"), (" ", "name of a city")],
)
def test_an_unknown_place_is_never_swapped_for_another(service, city, message):
    with pytest.raises(NothingDone, match=message):
        ask(service, city)


@pytest.mark.parametrize(("city", "zone"), [("Kiritimati", "Pacific/Kiritimati"), ("Pago Pago", "Pacific/Pago_Pago")])
@pytest.mark.parametrize(("date", "days"), [("", 0), ("Tomorrow", 1), ("yesterday", -1), ("今天", 0), ("后天", 2)])
def test_days_are_counted_in_the_places_own_zone(service, city, zone, date, days):
    answer = ask(service, city, date=date)
    query = service.requests[-1][1]
    assert query["start_date"] == query["end_date"] == str(local_day(zone, days))
    assert query["timezone"] == zone
    assert ("Now:" in answer) == (days == 0)


@pytest.mark.parametrize(("days", "form"), [(-93, "{}"), (15, "{}T09:00"), (3, "{0.year}年{0.month}月{0.day}日")])
def test_written_dates(service, days, form):
    day = local_day("Asia/Shanghai", days)
    assert str(day) in ask(service, "Beijing", date=form.format(day))


@pytest.mark.parametrize("date", [-94, 16, "01/02/2027", "2027-02-30", "soon"])
def test_a_bad_date_is_told_the_range(service, date):
    text = str(local_day("Asia/Shanghai", date)) if isinstance(date, int) else date
    with pytest.raises(NothingDone, match=f"to {local_day('Asia/Shanghai', 15)}"):
        ask(service, "Beijing", date=text)


def test_missing_values_are_left_out(service):
    service.daily["precipitation_probability_max"] = None
    assert "chance" not in ask(service, "Paris", date="yesterday")
    service.daily = dict.fromkeys(service.daily)
    with pytest.raises(NothingDone, match="no data"):
        ask(service, "Paris", date="yesterday")


@pytest.mark.parametrize("path", ["/v1/search", "/v1/forecast"])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ((400, {"error": True, "reason": "Key s3cret is invalid"}), r"Key \*\*\* is invalid"),
        ((429, {}), "HTTP 429"),
        ((502, "<html>Bad gateway</html>"), "HTTP 502"),
    ],
)
def test_errors_give_the_reason_and_never_the_key(service, path, fault, message):
    service.faults[path] = fault
    with pytest.raises(NothingDone, match=message):
        ask(service, "Paris", api_key="s3cret")
    assert {query["apikey"] for _, query in service.requests} == {"s3cret"}


def test_a_service_that_is_down():
    with WeatherService() as stopped:
        pass
    with pytest.raises(NothingDone, match="Cannot reach"):
        ask(stopped, "Paris")


def test_a_service_on_this_machine_is_reached_past_any_proxy(service, monkeypatch):
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("NO_PROXY", "")
    assert "light rain" in ask(service, "Paris")
