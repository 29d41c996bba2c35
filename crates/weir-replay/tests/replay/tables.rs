//! Tables as spreadsheets save them.

use crate::*;

const COSTS: &str = "
costs: { n: { response_header: n } }
limits: [{ name: a, cost: n, fixed_window: { limit: 100000000, window: 1h } }]";

fn total(mapping: &str, delimiter: char, cells: &[&str]) -> Result<f64> {
    let rows = cells
        .iter()
        .map(|cell| format!("1709287200{delimiter}\"{cell}\"\n"));
    let report = replay(
        COSTS,
        mapping,
        format!("time{delimiter}n\n{}", String::from_iter(rows)),
    )?;
    assert_eq!((report.requests, report.damaged), (cells.len() as u64, 0));
    Ok(report.limits[0].cost)
}

#[test]
fn numbers_are_read_as_the_rest_of_their_file_shows() {
    for (delimiter, cells, sum) in [
        (',', &["1,715", "20"][..], 1_735.0),
        (',', &["1.715", "20"], 21.715),
        (',', &["1,715", "0,5"], 2.215),
        (',', &["$1,250.50", "12,34,567"], 1_235_817.5),
        (';', &["1.715", "20", "1.250,5"], 2_985.5),
        (';', &["1.715", "0.5"], 2.215),
        (';', &["1,715", "1,000,000"], 1_001_715.0),
        (';', &["1\u{a0}250,5", "1'000", "1,5E+03"], 3_750.5),
        ('\t', &["1.715"], 1.715),
    ] {
        assert_eq!(total("{}", delimiter, cells), Ok(sum), "{cells:?}");
    }
    let by_another_column = "time;n;price\n1709287200;1.715;0,25";
    assert_eq!(
        replay(COSTS, "{}", by_another_column).unwrap().limits[0].cost,
        1_715.0
    );
}

#[test]
fn a_column_with_two_readings_stops_and_names_the_flag() {
    for (delimiter, cell) in [(';', "1.715"), (';', "1,715"), ('\t', "1,715")] {
        let error = total("{}", delimiter, &["20", cell]).unwrap_err().0;
        assert!(
            error.contains("line 3") && error.contains("--decimal comma"),
            "{error}"
        );
    }
    assert_eq!(
        total(r#"{ "decimal": "comma" }"#, ';', &["1.715"]),
        Ok(1_715.0)
    );
    assert_eq!(
        total(r#"{ "decimal": "point" }"#, ';', &["1.715"]),
        Ok(1.715)
    );
}

#[test]
fn dates_are_read_as_people_write_them() {
    for table in [
        "time\n2025-03-04 9:50:02",
        "time\n4 Mar 2025 9:50:02",
        "time\n04-MAR-25 09:50:02",
        "time\n\"Tuesday, March 4, 2025 at 9:50:02 AM\"",
        "time\n\"Mar 4, 2025 @ 09:50:02.000\"",
        "time\n04.03.2025 09:50:02",
        "time\n2025-03-04 10:50:02 +0100 CET",
        "time\n04/03/2025 09:50:02\n14/03/2025 09:00:00",
        "time\n3/4/25 9:50:02\n3/14/25 1:00 PM",
        "Date,Time\n2025-03-04,9:50:02",
        "Time,Date\n09:50:02,2025-03-04 00:00:00",
        "Start Date,Start Time\n4 March 2025,09:50:02",
        "date,time\n2025-03-04,2025-03-04T09:50:02Z",
        "Timestamp (UTC)\n2025-03-04 09:50:02",
    ] {
        assert_eq!(
            replay("limits: []", "{}", table).expect(table).start,
            "2025-03-04T09:50:02Z",
            "{table}"
        );
    }
    for (mapping, table) in [
        (r#"{ "time": "date" }"#, "date,time\n2025-03-04,9:50:02"),
        (r#"{ "time": "on+at" }"#, "on,at\n2025-03-04,9:50:02"),
        (
            r#"{ "time_format": "%m/%d/%Y %H:%M:%S" }"#,
            "date,time\n03/04/2025,09:50:02",
        ),
        (r#"{ "time_format": "days" }"#, "time\n45720.4097453704"),
    ] {
        assert_eq!(
            replay("limits: []", mapping, table).expect(table).start,
            "2025-03-04T09:50:02Z",
            "{table}"
        );
    }
}

#[test]
fn titles_totals_and_unneeded_columns_change_nothing() {
    let rows = "2025-03-04 09:50:02,5,0:00:03\n2025-03-04 09:50:04,7,slow\n";
    let clean = replay(
        COSTS,
        "{}",
        "time,n\n2025-03-04 09:50:02,5\n2025-03-04 09:50:04,7",
    )
    .unwrap();
    for (above, below, after) in [
        ("", "", ""),
        ("sep=,\n", "", ""),
        (
            "Usage report,,\nDate:,2025-03-05,\nTime,Values,\n,,\n",
            ",tokens,h:mm:ss\n",
            "",
        ),
        ("```csv\n", "", "```\n"),
        ("", "", "Total,12,\n,,\nGenerated on 2025-03-05 10:00\n"),
        ("", "", ",12,Grand total\ntime,n,Duration\n"),
    ] {
        let saved = format!("{above}time,n,Duration\n{below}{rows}{after}");
        assert_eq!(replay(COSTS, "{}", &saved).expect(&saved), clean, "{saved}");
    }
}

#[test]
fn a_request_outlives_a_value_that_cannot_be_read() {
    let report = replay(
        COSTS,
        "{}",
        "time,n\n1709287200,5\n1709287201,about 7\n1709287202,n/a",
    )
    .unwrap();
    assert_eq!((report.requests, report.skipped, report.damaged), (3, 0, 1));
    assert_eq!(
        report.unreadable[0].to_string(),
        "a.log, line 3: `about 7` is not a number from 0 up, so the request has no `n`"
    );
}

#[test]
fn a_log_fails_if_a_large_share_of_it_cannot_be_read() {
    for bad in ["1709287200,many\n", "1 March,5\n", "1709287200,5,5\n"] {
        let log = |times| {
            format!(
                "time,n\n{}{}",
                "1709287200,5\n".repeat(90),
                bad.repeat(times)
            )
        };
        assert!(replay(COSTS, "{}", log(10)).is_ok());
        let error = replay(COSTS, "{}", log(11)).unwrap_err().0;
        assert!(
            error.starts_with("11 of 101 requests cannot be read") && error.contains("line 92"),
            "{error}"
        );
    }
}

#[test]
fn coarse_times_invent_no_burst() {
    let policy = "limits: [{ name: a, per: ip, token_bucket: { rate: 1/2s, burst: 2 } }]";
    let row = |form: &str, host: u32, at: u32| {
        format!("2025-03-04 10:{:02}{form},192.0.2.{host}\n", at / 60)
    };
    let times = || (0..240).step_by(3);
    for form in ["", ":00", ":00.000"] {
        let by_time =
            String::from_iter(times().flat_map(|at| (1..=5).map(move |host| row(form, host, at))));
        let by_caller =
            String::from_iter((1..=5).flat_map(|host| times().map(move |at| row(form, host, at))));
        for rows in [by_time, by_caller] {
            let report = replay(policy, "{}", format!("time,ip\n{rows}")).unwrap();
            assert_eq!((report.requests, report.refused), (400, 0), "{form}");
            assert!(
                report
                    .notes
                    .iter()
                    .any(|note| note.contains("whole minutes"))
            );
        }
    }
    let policy = "limits: [{ name: a, token_bucket: { rate: 12/s, burst: 1 } }]";
    let refused = |time: &str| {
        replay(policy, "{}", format!("time\n{}", time.repeat(10)))
            .unwrap()
            .refused
    };
    assert_eq!(
        [
            refused("2025-03-04 10:00:07\n"),
            refused("2025-03-04 10:00:07.000\n")
        ],
        [0, 9]
    );
}
