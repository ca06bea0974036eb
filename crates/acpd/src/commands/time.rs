//! Times of day, as the person at this terminal types and reads them.

use crate::config::values::period;
use acpd_wire::UsageLimit;
use jiff::civil::Time;
use jiff::{Timestamp, Zoned};

/// Parses `--at`, into milliseconds since 1970.
pub fn later(text: &str) -> Result<u64, &'static str> {
    later_than(&Zoned::now(), text)
}

fn later_than(now: &Zoned, text: &str) -> Result<u64, &'static str> {
    let of_day = ["%H:%M", "%H:%M:%S"].iter().find_map(|form| Time::strptime(form, text).ok());
    let time = match of_day {
        Some(of_day) => {
            let days = [now.date(), now.date().tomorrow().unwrap_or(now.date())].into_iter();
            let times = days.filter_map(|day| day.to_datetime(of_day).to_zoned(now.time_zone().clone()).ok());
            times.map(|time| time.timestamp()).find(|time| *time > now.timestamp())
        }
        // A span may be written with colons too, and 25:00:00 is more likely a slip.
        None if text.contains(':') => text.parse().ok(),
        None => period(text).ok().and_then(|span| now.timestamp().checked_add(span).ok()),
    };
    let time = time.ok_or("write a time such as 18:30, 90s, 2h or YYYY-MM-DDT18:30:00Z")?;
    // The daemon would refuse these too, but only once a session had been made for the prompt.
    match time.duration_since(now.timestamp()) {
        ahead if !ahead.is_positive() => Err("that time is in the past"),
        ahead if ahead.as_hours() >= 365 * 24 => Err("that time is a year away, or more"),
        _ => Ok(time.as_millisecond().unsigned_abs()),
    }
}

pub fn now_ms() -> u64 {
    Timestamp::now().as_millisecond().try_into().unwrap_or_default()
}

/// A time in milliseconds since 1970, with its date unless that is today's.
pub fn clock(ms: u64) -> String {
    clock_from(&Zoned::now(), ms)
}

fn clock_from(now: &Zoned, ms: u64) -> String {
    let time = ms.try_into().ok().and_then(|ms| Timestamp::from_millisecond(ms).ok()).unwrap_or(Timestamp::MAX);
    let time = time.to_zoned(now.time_zone().clone());
    time.strftime(if time.date() == now.date() { "%H:%M" } else { "%Y-%m-%d %H:%M" }).to_string()
}

/// A sentence to go with the error of a turn that met this limit.
pub fn describe_limit(limit: UsageLimit) -> String {
    match limit.resets_at {
        Some(time) if time > now_ms() => format!("The agent's usage limit resets at {}.", clock(time)),
        Some(time) => format!("The agent's usage limit was reset at {}.", clock(time)),
        None => "The agent has not said when its usage limit resets.".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jiff::tz::TimeZone;

    #[test]
    fn a_time_is_read_and_shown_in_the_callers_zone() {
        // The clocks go forward in the night that follows.
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2027-03-27T19:00:00Z".parse::<Timestamp>().unwrap().to_zoned(zone);
        for (text, minutes, shown) in [
            ("20:30", 30, "20:30"),
            ("20:00", 23 * 60, "2027-03-28 20:00"),
            ("1h30m", 90, "21:30"),
            ("2027-03-27T15:10:00-04:00", 10, "20:10"),
        ] {
            let time = later_than(&now, text).unwrap();
            assert_eq!((time as i64 - now.timestamp().as_millisecond()) / 60_000, minutes, "{text}");
            assert_eq!(clock_from(&now, time), shown);
        }
        assert_eq!(later_than(&now, "2027-03-27T18:59:00Z"), Err("that time is in the past"));
        for text in ["", "90", "-5m", "0s", "25:00", "25:00:00", "2030-01-01T10:00", "soon", "99999999w"] {
            assert!(later_than(&now, text).unwrap_err().starts_with("write"), "{text}");
        }
    }
}
