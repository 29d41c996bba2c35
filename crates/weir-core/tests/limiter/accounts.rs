//! What an operator does to a caller's account, while a fleet serves it.

use weir_core::wire::{RecordId, block_id, hash_key_names, policy_id};
use weir_core::{DigestKey, Instant, Reason, Retry};
use weir_ledger_core::{Block, Change, Draft, IdempotencyKey, Outcome};
use weir_policy::{Amount, Digest, Kind, Span};

use crate::fleet_rig::*;
use crate::rig::*;

const QUIET: Span = Span::secs(4);
const DAY: Span = Span::secs(86_400);

fn monthly(limit: u32, fields: &str) -> Fleet {
    let limit = format!("per: [user], fixed_window: {{ limit: {limit}, window: 1mo }}, {fields}");
    Fleet::new(&shared(&limit), 3)
}

/// Offers requests to each proxy in turn, and again once idle leases have come back.
fn drain(fleet: &mut Fleet, count: usize) -> usize {
    fleet.sleep(Span::SECOND);
    let round = |_| {
        let passed = spread(fleet, count);
        fleet.sleep(QUIET);
        passed
    };
    (0..3).map(round).sum()
}

fn spread(fleet: &mut Fleet, count: usize) -> usize {
    (0..count)
        .map(|turn| fleet.burst(turn % 3, &user("a"), 1))
        .sum()
}

/// Lets a long time pass without ticks.
fn skip(fleet: &mut Fleet, span: Span) {
    fleet.sleep(QUIET);
    fleet.elapsed += span;
    fleet.sleep(QUIET);
}

/// Edits the only budget.
fn edit<R>(fleet: &mut Fleet, edit: impl FnOnce(&mut Draft<'_>, Kind) -> R) -> R {
    let now = fleet.wall();
    let (id, figures) = fleet.ledger.figures(now).next().unwrap();
    fleet
        .ledger
        .edit(id, now, |draft| edit(draft, figures.kind.unwrap()))
}

fn change(fleet: &mut Fleet, change: Change, key: Option<IdempotencyKey>) -> Outcome {
    edit(fleet, |draft, kind| {
        draft.change((kind, None), change, key).unwrap()
    })
}

fn grant(fleet: &mut Fleet, units: u64, lifetime: Option<Span>) {
    let amount = Amount::units(units);
    assert_eq!(
        change(fleet, Change::Grant { amount, lifetime }, None),
        Outcome::Applied
    );
}

#[test]
fn a_grant_reaches_every_proxy_in_a_second_and_adds_just_its_amount() {
    for kind in [
        "fixed_window: { limit: 30, window: 1mo }",
        "sliding_window: { limit: 30, window: 1d }",
        "token_bucket: { rate: 1/d, burst: 30 }",
    ] {
        let mut fleet = Fleet::new(&shared(&format!("per: [user], {kind}")), 3);
        assert_eq!(drain(&mut fleet, 40), 30, "{kind}");
        assert_eq!(spread(&mut fleet, 3), 0);
        grant(&mut fleet, 20, None);
        fleet.sleep(Span::millis(900));
        assert_eq!(spread(&mut fleet, 3), 3, "{kind}");
        assert_eq!(drain(&mut fleet, 40), 17, "{kind}");
    }
}

#[test]
fn what_a_grant_paid_for_is_not_charged_to_the_plan() {
    // The grant ends while proxies hold leases with spending that they have not reported.
    for pause in [Span::ZERO, QUIET] {
        let mut fleet = monthly(1000, "");
        assert_eq!(spread(&mut fleet, 3), 3);
        fleet.sleep(QUIET);
        grant(&mut fleet, 5000, Some(Span::secs(2) + pause));
        assert_eq!(spread(&mut fleet, 700), 700);
        fleet.sleep(Span::secs(10));
        assert_eq!(fleet.usage(), (703, 0));
        assert_eq!(fleet.figures().remaining(), Amount::units(997));
        assert_eq!(drain(&mut fleet, 1100), 997);
        skip(&mut fleet, DAY * 32);
        assert_eq!(fleet.figures().closed[0].used, Amount::units(1700));
    }
}

#[test]
fn a_lease_on_a_grant_ends_with_it() {
    let mut fleet = monthly(10, "");
    assert_eq!(drain(&mut fleet, 12), 10);
    grant(&mut fleet, 100_000, Some(Span::secs(3)));
    fleet.sleep(Span::SECOND);
    assert_eq!(spread(&mut fleet, 600), 600);
    fleet.sleep(Span::secs(1));
    assert_eq!(spread(&mut fleet, 30), 0);
}

#[test]
fn a_refund_goes_back_to_the_grant_that_paid() {
    let mut fleet = monthly(100, "cost: c");
    fleet.response = response(200, &[("x-cost", "4")]);
    fleet.service = Span::millis(300);
    assert_eq!(spread(&mut fleet, 1), 1);
    fleet.sleep(QUIET);
    grant(&mut fleet, 50, Some(Span::secs(60)));
    assert_eq!(spread(&mut fleet, 3), 3);
    fleet.sleep(QUIET);
    assert_eq!(
        (fleet.usage(), fleet.figures().credit),
        ((16, 0), Amount::units(38))
    );
    fleet.sleep(Span::secs(60));
    assert_eq!(fleet.figures().remaining(), Amount::units(96));
}

#[test]
fn a_plan_of_nothing_can_live_on_grants() {
    let mut fleet = monthly(0, "");
    assert_eq!(spread(&mut fleet, 3), 0);
    assert_eq!(fleet.refused[0].retry, Retry::Never);
    fleet.sleep(Span::SECOND);
    grant(&mut fleet, 7, Some(DAY));
    assert_eq!(drain(&mut fleet, 10), 7);
}

#[test]
fn a_grant_ends_with_its_window_unless_it_has_a_lifetime() {
    for (lifetime, next_month) in [(None, 10), (Some(DAY * 60), 27)] {
        let mut fleet = monthly(10, "");
        assert_eq!(drain(&mut fleet, 12), 10);
        grant(&mut fleet, 20, lifetime);
        fleet.sleep(Span::SECOND);
        assert_eq!(spread(&mut fleet, 3), 3);
        skip(&mut fleet, DAY * 32);
        assert_eq!(drain(&mut fleet, 40), next_month);
    }
}

#[test]
fn a_reset_forgives_what_proxies_have_yet_to_report_and_what_a_dead_one_held() {
    let mut fleet = monthly(2000, "");
    assert_eq!(spread(&mut fleet, 300), 300);
    fleet.kill(2);
    fleet.sleep(Span::secs(20));
    assert_eq!(fleet.burst(0, &user("a"), 303), 303);
    change(&mut fleet, Change::Reset, None);
    fleet.sleep(QUIET);
    assert_eq!(fleet.usage(), (0, 0));
    assert_eq!(fleet.burst(0, &user("a"), 2010), 2000);
}

#[test]
fn a_change_is_made_once_for_each_idempotency_key() {
    let mut fleet = monthly(10, "");
    spread(&mut fleet, 1);
    let five = Change::Grant {
        amount: Amount::units(5),
        lifetime: None,
    };
    let key = |request| Some(IdempotencyKey::new(b"order 1", request));
    assert_eq!(change(&mut fleet, five, key("five")), Outcome::Applied);
    skip(&mut fleet, DAY);
    assert_eq!(change(&mut fleet, five, key("five")), Outcome::Repeated);
    assert_eq!(
        change(&mut fleet, Change::Reset, key("reset")),
        Outcome::KeyReused
    );
    assert_eq!(drain(&mut fleet, 20), 14);
}

#[test]
fn a_caller_first_seen_in_an_outage_is_named_afterwards() {
    let mut fleet = monthly(100_000, "on_failure: open");
    fleet.is_ledger_down = true;
    assert_eq!(spread(&mut fleet, 6), 6);
    fleet.sleep(QUIET);
    fleet.is_ledger_down = false;
    fleet.sleep(QUIET);
    assert_eq!(fleet.figures().label.unwrap().caller, "user:a");
    assert_eq!(fleet.usage(), (6, 0));
}

#[test]
fn each_threshold_is_raised_once_in_a_window_and_in_order() {
    let mut fleet = monthly(50, "notify: [0.8, 1]");
    let deliver = |fleet: &mut Fleet| {
        let mut thresholds = Vec::new();
        while let Some((notice, _)) = edit(fleet, |draft, _| draft.claim_notice()) {
            assert!(edit(fleet, |draft, _| draft.claim_notice()).is_none());
            edit(fleet, |draft, _| draft.record_attempt(&notice, true));
            thresholds.push(notice.threshold);
        }
        thresholds
    };
    for _month in 0..2 {
        assert_eq!(drain(&mut fleet, 13), 39);
        assert_eq!(deliver(&mut fleet), [0.0; 0]);
        assert_eq!(drain(&mut fleet, 13), 11);
        assert_eq!(deliver(&mut fleet), [0.8, 1.0]);
        change(&mut fleet, Change::Reset, None);
        assert_eq!(drain(&mut fleet, 20), 50);
        assert_eq!(deliver(&mut fleet), [0.0; 0]);
        skip(&mut fleet, DAY * 31);
    }
}

#[test]
fn a_period_holds_the_windows_that_start_in_it() {
    let mut fleet = Fleet::new(
        &shared("per: [user], fixed_window: { limit: 50, window: 1d }"),
        3,
    );
    for count in [5, 7] {
        assert_eq!(spread(&mut fleet, count), count);
        skip(&mut fleet, DAY);
    }
    let year = 1970 + NEW_YEAR.0 / (DAY.0 * 365);
    let used = |period: &str| {
        let usage = fleet
            .figures()
            .usage_in(format!("{year}-{period}").parse().unwrap());
        usage.map(|it| it.used.whole_units())
    };
    assert_eq!(
        ["01", "01-01", "01-02", "01-03", "02"].map(used),
        [Some(12), Some(5), Some(7), None, None]
    );
}

#[test]
fn a_block_reaches_every_worker_in_a_second_and_ends_on_time() {
    let mut fleet = monthly(1000, "");
    assert_eq!(spread(&mut fleet, 3), 3);
    let digest = Digest::Whole(DigestKey::from_text(b"key").hash(b"a"));
    let id = block_id(hash_key_names(["user"]), [digest.logged_bits()].into_iter());
    let (now, policy, page) = (fleet.wall(), policy_id("test"), Block::page(id));
    let ends = Some(Instant((now + Span::secs(60)).0));
    let block = Some(Block {
        id,
        caller: String::new(),
        ends,
    });
    let ledger = &mut fleet.ledger;
    ledger
        .edit(RecordId::block_page(policy, page), now, |it| {
            it.set_block(id, block, None)
        })
        .unwrap();
    ledger
        .edit(RecordId::block_versions(policy), now, |it| {
            it.announce_blocks(page)
        })
        .unwrap();

    fleet.sleep(Span::millis(900));
    assert_eq!(spread(&mut fleet, 12), 0);
    let refusal = fleet.refused.last().unwrap();
    assert_eq!((refusal.status, refusal.reason), (403, Reason::Blocked));
    assert_eq!(fleet.burst(0, &user("b"), 2), 2);
    fleet.sleep(Span::millis(300));
    let limit = fleet.report(0).limits.remove(0);
    let blocked = limit
        .callers
        .iter()
        .find(|it| it.caller == "user:a")
        .unwrap();
    for (traffic, requests) in [(&limit.traffic, 7), (&blocked.traffic, 5)] {
        assert_eq!(
            (traffic.requests, traffic.refused, traffic.blocked),
            (requests, 4, 4)
        );
    }
    // It holds through a reload, without the ledger.
    fleet.is_ledger_down = true;
    fleet.reload(
        0,
        &shared("per: [user], fixed_window: { limit: 999, window: 1mo }"),
    );
    assert_eq!(spread(&mut fleet, 6), 0);
    fleet.is_ledger_down = false;
    fleet.sleep(Span::millis(57_700));
    assert_eq!(spread(&mut fleet, 6), 0);
    fleet.sleep(Span::millis(1200));
    assert_eq!(spread(&mut fleet, 6), 6);
}
