"""The console shows what is true."""

import os
import re

import psycopg
from browser import add, add_dead, button, count, fill, fleet, open_dialog, postrider, row, run, sql, task_page, until
from playwright.sync_api import Page, expect


def trouble_is_never_shown_as_health(page: Page) -> None:
    page.goto("")
    expect(page.locator("#live")).to_contain_text("No worker is taking tasks")
    expect(page.locator(".notice.good")).to_have_count(0)

    add("throttled", 1, ", queue => 'unserved'")
    postrider("kinds set throttled --rate 5/s")
    postrider("kinds set broken --breaker")
    sql("""insert into postrider._gate_hold select id, now() + '1 hour' from postrider._gate where name = 'throttled';
        update postrider._gate_state set breaker.state = 'open', breaker.since = now(), breaker.cooldown = '1 hour'
        where gate_id = (select id from postrider._gate where name = 'broken')""")
    expect(row(page, "throttled").locator(".badge")).to_have_text("throttled")
    page.goto("queues")
    for name, state in [("unserved", "no worker"), ("throttled", "throttled"), ("broken", "breaker open")]:
        expect(row(page, name).locator("[data-label=State] .badge")).to_have_text(state)

    with fleet("--handler k=true --name one"):
        postrider("workers drain one")
        postrider("workers block 127.0.0.1")
        page.goto("workers")
        expect(row(page, "one").locator(".badge")).to_have_text(["blocked", "drained"])
        expect(button(row(page, "one"), "Resume")).to_be_visible()
        postrider("workers unblock 127.0.0.1")


def a_page_goes_on_refreshing_and_says_when_it_cannot(page: Page) -> None:
    page.set_viewport_size({"width": 1200, "height": 400})
    page.goto("")
    card = page.get_by_role("region", name="Queue unserved")
    card.get_by_role("link", name="throttled").focus()
    card.locator(".u-over").first.hover()
    card.get_by_role("heading").get_by_role("link").select_text()
    card.get_by_role("link", name="throttled").evaluate("link => link.focus({ preventScroll: true })")
    scrolled = page.evaluate("scrollY")
    assert scrolled > 0
    add("throttled", 6, ", queue => 'unserved'")
    expect(card.locator("[data-label=Due]")).to_have_text("7")
    expect(card.get_by_role("link", name="throttled")).to_be_focused()
    expect(card.locator("canvas")).to_have_count(2)
    assert page.evaluate("scrollY") > 0
    expect(page.locator("#age")).to_be_in_viewport()

    page.context.set_offline(True)
    expect(page.locator("#stale")).to_be_in_viewport()
    expect(page.locator("#age")).to_have_text(re.compile(r"Updated \d+ seconds ago"))
    page.context.set_offline(False)
    expect(page.locator("#stale")).to_be_hidden()


def each_cause_is_a_row_of_its_own(page: Page) -> None:
    trace = "E'Traceback (most recent call last):\\n  File x\\nValueError: 50% of order ' || id || E' unpaid\\n'"
    for kind, code in [("coded", "'exit_1'"), ("uncoded", "null")]:
        add_dead(kind, 300, trace, code)
        add_dead(kind, 200, "'card declined'", code)
        page.goto(f"dead?kind={kind}")
        causes = page.locator("table").first
        expect(causes.locator("[data-label=Tasks]")).to_have_text(["300", "200"])
        expect(causes.locator("[data-label=Message]")).to_have_text(
            ["ValueError: #% of order # unpaid", "card declined"]
        )
        dialog = open_dialog(causes.locator("tbody tr").first, "Discard these")
        button(dialog, "Preview").click()
        button(dialog, "Discard 300 tasks").click()
        expect(page.locator("#news")).to_have_text("Discarded 300 tasks.")
        assert count(f"tasks where kind = '{kind}' and state = 'dead' and last_error = 'card declined'") == 200
    causes.get_by_role("link", name="Only these").click()
    dialog = open_dialog(causes.locator("tbody tr"), "Replay these")
    button(dialog, "Preview").click()
    expect(button(dialog, "Replay 200 tasks")).to_be_visible()


def a_replay_says_what_it_covers_and_how_it_stands(page: Page) -> None:
    add_dead("flaky", 3, more=", backoff_base => '1 s'")
    replay = sql("select max(id) + 1 from postrider._action")
    page.goto("dead?kind=flaky")
    dialog = open_dialog(page, "Replay")
    fill(dialog, Halt_if_more_fail_than="100%")
    button(dialog, "Preview").click()
    button(dialog, "Replay 3 tasks").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(f"Replay {replay}")
    expect(page.locator(".facts")).to_contain_text("Coverskind flaky")
    expect(page.locator("#live .notice")).to_contain_text("waits for a relay")

    with fleet("--handler 'flaky=test $POSTRIDER_ATTEMPT = 2' --handler 'coded=exit 65'"):
        until("tasks where kind = 'flaky' and state = 'succeeded'", 3)
        expect(page.locator(".figures")).to_contain_text("Succeeded3Being retried0Failed again0")
        page.goto("dead?kind=coded")
        dialog = open_dialog(page, "Replay")
        button(dialog, "Preview").click()
        button(dialog, "Replay 200 tasks").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("halted")
        page.goto("")
        expect(page.get_by_role("region", name="Findings")).to_contain_text("has halted")


def a_run_is_not_over_before_its_last_task(page: Page) -> None:
    postrider("schedules add nightly --cron @yearly --kind shard --shards 2 --then last")
    postrider("kinds pause last")
    with fleet("--handler shard=true --handler 'last=exit 65'"):
        page.goto("schedules/nightly")
        button(open_dialog(page, "Run now"), "Run now").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("running in its last task")
        postrider("kinds resume last")
        expect(page.get_by_role("heading", level=1)).to_contain_text("failed in its last task")

    postrider("schedules remove nightly")
    postrider("schedules add nightly --cron @yearly --kind other")
    page.goto("schedules/nightly")
    expect(page.locator("#live")).to_contain_text("It has not run yet")


def a_change_that_did_nothing_says_so(page: Page) -> None:
    add("keyed", 1, ", key => 'one'")
    page.goto("tasks")
    dialog = open_dialog(page, "Enqueue")
    fill(dialog, Kind="keyed", Key="one")
    button(dialog, "Enqueue").click()
    expect(dialog).to_contain_text("Nothing was enqueued, since another task holds this key")

    add_dead("locked", 1)
    with psycopg.connect(os.environ["DATABASE_URL"]) as holder:
        holder.execute("select from postrider._live, postrider._finished f where f.kind = 'locked' for update")
        for kind, name, values in [
            ("keyed", "Cancel the task", {}),
            ("locked", "Discard", {}),
            ("locked", "Replay", {"Payload": "7"}),
        ]:
            page.goto(task_page(kind))
            dialog = open_dialog(page, name)
            fill(dialog, **values)
            button(dialog, name).click()
            expect(dialog.locator("output")).to_contain_text(re.compile("nother transaction keeps .* locked"))
        button(dialog, "Close").click()
        button(open_dialog(page, "Replay"), "Replay").click()
        with fleet("--handler locked=true"):
            expect(page.locator("#live .notice")).to_contain_text("another transaction keeps locked")
            holder.rollback()
            until("tasks where kind = 'locked' and state = 'succeeded' and payload = '{}'", 1)


run(
    trouble_is_never_shown_as_health,
    a_page_goes_on_refreshing_and_says_when_it_cannot,
    each_cause_is_a_row_of_its_own,
    a_replay_says_what_it_covers_and_how_it_stands,
    a_run_is_not_over_before_its_last_task,
    a_change_that_did_nothing_says_so,
)
