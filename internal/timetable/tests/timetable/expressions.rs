use postrider_timetable::Dialect::*;

use crate::*;

/// A Friday.
const FROM: &str = "2027-01-01 00:00";

#[test]
fn each_quartz_feature_gives_exact_instants() {
    for (cron, instants) in [
        ("0 15 10 ? * *", "2027-01-01 10:15, 2027-01-02 10:15"),
        ("0/10 * * * * ?", "2027-01-01 00:00:10, 2027-01-01 00:00:20"),
        ("0 /35 * * * ?", "2027-01-01 00:35, 2027-01-01 01:00"),
        (
            "0 5/20 14,18 * * ?",
            "2027-01-01 14:05, 2027-01-01 14:25, 2027-01-01 14:45, 2027-01-01 18:05",
        ),
        (
            "0 0 12 1/15 * ?",
            "2027-01-01 12:00, 2027-01-16 12:00, 2027-01-31 12:00, 2027-02-01 12:00",
        ),
        ("0 10,44 14 ? 3 WED", "2027-03-03 14:10, 2027-03-03 14:44, 2027-03-10 14:10"),
        ("0 0 9 ? * 2-6", "2027-01-01 09:00, 2027-01-04 09:00"),
        ("0 0 9 L * ?", "2027-01-31 09:00, 2027-02-28 09:00"),
        ("0 0 9 L-3 * ?", "2027-01-28 09:00, 2027-02-25 09:00, 2027-03-28 09:00, 2027-04-27 09:00"),
        ("0 0 9 L-30 * ?", "2027-01-01 09:00, 2027-03-01 09:00, 2027-05-01 09:00"),
        ("0 0 9 L-3W * ?", "2027-01-28 09:00, 2027-02-25 09:00, 2027-03-29 09:00"),
        ("0 0 9 LW * ?", "2027-01-29 09:00, 2027-02-26 09:00, 2027-03-31 09:00"),
        ("0 0 9 15W 5,8 ?", "2027-05-14 09:00, 2027-08-16 09:00"),
        ("0 0 9 1W MAY ?", "2027-05-03 09:00"),
        ("0 0 9 ? * L", "2027-01-02 09:00, 2027-01-09 09:00"),
        ("0 0 9 ? * 6L", "2027-01-29 09:00, 2027-02-26 09:00"),
        ("0 0 9 ? * fril", "2027-01-29 09:00"),
        ("0 0 9 ? * 6#3", "2027-01-15 09:00, 2027-02-19 09:00"),
        ("0 0 9 ? * wed#5", "2027-03-31 09:00, 2027-06-30 09:00"),
        (
            "0 0 9 ? * SAT-MON",
            "2027-01-02 09:00, 2027-01-03 09:00, 2027-01-04 09:00, 2027-01-09 09:00",
        ),
        ("0 0 23-1 * * ?", "2027-01-01 01:00, 2027-01-01 23:00, 2027-01-02 00:00"),
        (
            "0 0 0 1 nov-feb ?",
            "2027-02-01 00:00, 2027-11-01 00:00, 2027-12-01 00:00, 2028-01-01 00:00",
        ),
        (
            "0 0 0 1 1 ? 2030-2031,2040/5",
            "2030-01-01 00:00, 2031-01-01 00:00, 2040-01-01 00:00, 2045-01-01 00:00",
        ),
        ("0 0 0 29 2 ? *", "2028-02-29 00:00, 2032-02-29 00:00"),
    ] {
        expect(&timing(cron, Some(Quartz), "UTC"), FROM, instants);
    }
}

#[test]
fn other_dialects_nicknames_and_periods_give_exact_instants() {
    for (cron, dialect, instants) in [
        (
            " */20\t9 * * 1-5\r\n",
            None,
            "2027-01-01 09:00, 2027-01-01 09:20, 2027-01-01 09:40, 2027-01-04 09:00",
        ),
        ("0 9 * * 7", None, "2027-01-03 09:00"),
        ("0 9 5 * mon", None, "2027-01-04 09:00, 2027-01-05 09:00"),
        ("0 9 */10 * mon", None, "2027-01-11 09:00, 2027-02-01 09:00"),
        ("0 0 9 * * 1", Some(Spring), "2027-01-04 09:00"),
        ("0 0 9 * * 1", Some(Quartz), "2027-01-03 09:00"),
        ("0 0 9 * * */3", Some(Spring), "2027-01-03 09:00, 2027-01-04 09:00, 2027-01-07 09:00"),
        ("0 0 9 13 * FRI", Some(Spring), "2027-08-13 09:00"),
        ("0 0 9 ? * Mon#2", None, "2027-01-11 09:00"),
        ("0 0 9 ? * 1 2027", None, "2027-01-03 09:00"),
        ("@Daily", Some(Quartz), "2027-01-02 00:00"),
        ("@weekly", None, "2027-01-03 00:00"),
        ("@monthly", None, "2027-02-01 00:00"),
        ("@yearly", None, "2028-01-01 00:00"),
        ("@hourly", None, "2027-01-01 01:00"),
        ("@EVERY 90S", None, "2027-01-01 00:01:30, 2027-01-01 00:03"),
        ("@after 7m", None, "2027-01-01 00:07"),
    ] {
        expect(&timing(cron, dialect, "utc"), FROM, instants);
    }
}

#[test]
fn a_calendar_leaves_out_dates_in_the_schedules_zone() {
    let except =
        ["*-12-30..*-01-02", " 2027/1/4", "2027-01-06..2027-01-08"].map(str::to_owned).to_vec();
    let tokyo = |cron| Timing { except: except.clone(), ..timing(cron, None, "Asia/Tokyo") };
    expect(
        &tokyo("0 1 * * *"),
        "2026-12-28 00:00",
        "2026-12-28 16:00, 2027-01-02 16:00, 2027-01-04 16:00, 2027-01-08 16:00",
    );
    expect(&tokyo("@every 4h"), "2027-01-03 11:00", "2027-01-03 12:00, 2027-01-04 16:00");
    expect(&tokyo("@after 4h"), "2027-01-03 12:00", "2027-01-04 15:00");
}

#[test]
fn what_is_ambiguous_wrong_or_never_due_is_refused_with_the_cause() {
    let refusal = |timing: Timing| timing.firing_after(at(FROM)).unwrap_err();
    for (cron, cause) in [
        ("0 0 9 ? * 2", "--dialect"),
        ("0 0 9 ? * 6L", "--dialect"),
        ("0 0 9 * * */2", "--dialect"),
        ("0 0 9 1 * MON", "--dialect spring"),
        ("0 0 30 2 *", "never fires"),
        ("0 0 0 L-30 2 ?", "never fires"),
        ("0 0 0 1 1 ? 2020", "never fires"),
        ("* * * *", "4 fields"),
        ("", "0 fields"),
        ("60 * * * *", "60"),
        ("0 0 0 1,L-3 * ?", "alone"),
        ("@reboot", "@daily"),
        ("@every 10ms", "from 1s"),
    ] {
        assert!(refusal(timing(cron, None, "UTC")).contains(cause), "{cron}");
    }
    assert!(refusal(timing("0 9 * * 1", Some(Quartz), "UTC")).contains("5 fields"));
    assert!(refusal(timing("@daily", None, "Mars/Olympus")).contains("no time zone"));
    for (date, cause) in
        [("03/04/2027", "like 2027"), ("2027-02-30", "like 2027"), ("*-01-01", "never fires")]
    {
        assert!(
            refusal(Timing { except: vec![date.to_owned()], ..Timing::new("@yearly".to_owned()) })
                .contains(cause)
        );
    }
}

proptest::proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_text_panics(cron in "([-*?/,#LWé0-9]{1,4}|[0-9*]|MON|L-[0-9]+)( ([-*?/,#LW0-9]{1,3}|[1-7*]|[*]|[*]|[*])){4,6}") {
        if let Ok(timetable) = Timetable::parse(&timing(&cron, Some(Quartz), "UTC")) {
            proptest::prop_assert!(timetable.next_after(at(FROM)).is_none_or(|next| next > at(FROM)));
        }
    }
}

#[test]
fn a_range_of_weekdays_wraps() {
    let instants = |cron: &str| {
        let timetable = Timing::new(cron.to_owned()).firing_after(at(FROM)).unwrap();
        std::iter::successors(Some(at(FROM)), |last| timetable.next_after(*last))
            .take(12)
            .collect::<Vec<_>>()
    };
    for cron in ["0 9 * * FRI-MON", "0 9 * * 5-1", "0 0 9 ? * FRI-MON"] {
        assert_eq!(instants(cron), instants("0 9 * * FRI,SAT,SUN,MON"), "{cron}");
    }
}
