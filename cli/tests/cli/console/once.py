"""The console does what it showed, once. This console has no broker."""

import re

from browser import add, add_dead, button, count, fill, open_dialog, postrider, row, run, sql, task_page
from playwright.sync_api import Page, expect


def a_confirmation_takes_only_what_was_previewed(page: Page) -> None:
    add("shown", 5, ", priority => 1")
    add("shown", 8)
    page.goto("tasks?kind=shown&priority=1")
    dialog = open_dialog(page, "Cancel tasks")
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text("This takes 5 tasks")
    expect(button(dialog, "Cancel")).to_have_count(0)
    sql("select postrider.cancel(id) from postrider.tasks where priority = 1 order by id desc limit 1")
    postrider("tasks prioritize --kind shown --to 1 --yes")
    add("shown", 2, ", priority => 1")
    button(dialog, "Cancel 5 tasks").click()
    expect(page.locator("#news")).to_have_text("Cancelled 4 tasks.")
    assert count("tasks where kind = 'shown' and state = 'pending'") == 10

    dialog = open_dialog(page, "Cancel tasks")
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text("This takes 10 tasks")
    sql("select postrider._keep_preview(now() + n * interval '1 s', '{}') from generate_series(1, 1000) n")
    button(dialog, "Cancel 10 tasks").click()
    expect(dialog).to_contain_text("preview again")
    sql("delete from postrider._preview")


def a_republish_sends_only_what_was_previewed(page: Page) -> None:
    publish = """select postrider.publish('t');
        select postrider._record_events(array(select ctid::text from postrider._event_outbox), '{}', '{}', '{}')"""
    sql(publish)
    page.goto("subscriptions")
    dialog = open_dialog(page, "Republish")
    fill(dialog, Since="1h")
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text("This takes 1 event")
    sql(publish)
    button(dialog, "Republish 1 event").click()
    expect(page.locator("#news")).to_have_text("Republished 1 event.")


def click_again_as_the_next_page_loads(page: Page, name: str) -> None:
    # An answer of 204 leaves the browser on its page, as if the next one took for ever.
    page.route(
        "**/*", lambda route: route.fulfill(status=204) if route.request.is_navigation_request() else route.fallback()
    )
    confirm = button(page.get_by_role("dialog"), name)
    with page.expect_request("**/api/v1/**") as change, page.expect_request(lambda next: next.is_navigation_request()):
        confirm.click()
    confirm.dispatch_event("click")
    repeat = page.request.fetch(change.value).json()
    # A replay finds its tasks gone before it is known for a repeat.
    assert repeat.get("count") == 0 or repeat["error"]["code"] == "repeated", repeat
    expect(page.locator("dialog[open] form")).to_have_attribute("aria-busy", "true")
    page.unroute("**/*")


def a_second_click_changes_nothing(page: Page) -> None:
    page.goto("tasks")
    fill(open_dialog(page, "Enqueue"), Kind="twice")
    click_again_as_the_next_page_loads(page, "Enqueue")
    assert count("tasks where kind = 'twice'") == 1

    postrider("schedules add twice --cron @daily --kind scheduled")
    page.goto("schedules/twice")
    open_dialog(page, "Run now")
    click_again_as_the_next_page_loads(page, "Run now")
    page.goto("schedules/twice")
    dialog = open_dialog(page, "Backfill")
    fill(dialog, Since="2020-01-01", Until="2020-01-03")
    button(dialog, "Preview").click()
    click_again_as_the_next_page_loads(page, "Backfill 2 runs")
    assert count("_run") == 3

    add_dead("twice", 2)
    page.goto("dead?kind=twice")
    button(open_dialog(page, "Replay"), "Preview").click()
    click_again_as_the_next_page_loads(page, "Replay 3 tasks")
    assert count("_replay") == 1


def enter_never_confirms(page: Page) -> None:
    add_dead("entered", 20)
    page.goto("dead?kind=entered")
    dialog = open_dialog(page, "Discard")
    for _ in range(3):
        with page.expect_response("**/dead/discard*") as answer:
            page.keyboard.press("Enter")
        assert answer.value.json()["dry_run"]
        expect(dialog.locator("form")).not_to_have_attribute("aria-busy", "true")
    page.goto(task_page("entered"))
    button(page, "Discard").focus()
    page.keyboard.press("Enter")
    for _ in range(20):
        page.keyboard.down("Enter")
    expect(page.locator("dialog[open] form")).not_to_have_attribute("aria-busy", "true")
    assert count("tasks where kind = 'entered' and state = 'dead'") == 20


def nothing_is_overwritten_in_silence(page: Page) -> None:
    postrider("schedules add stale --cron @daily --kind k")
    page.goto("schedules/stale/edit")
    postrider("schedules add stale --cron @hourly --kind k")
    fill(page, Queue="other")
    button(page, "Save").click()
    expect(page.locator("output")).to_contain_text("someone has changed the schedule stale")
    assert count("_schedule where definition::text like '%other%'") == 0

    postrider("limits set taken --kind a --rate 5/s")
    sql("""select postrider._put_subscription('taken', '{"exchange": "e", "topics": ["t"], "key_ttl": "1 ms",
        "on_dead": null, "task": {"kind": "k", "queue": "q", "max_attempts": 1, "backoff_base": "1 ms",
        "backoff_cap": "1 ms", "jitter": 0, "timeout": "1 ms"}}')""")
    for path, name, values in [
        ("queues", "Add a shared limit", {"Kinds": "b"}),
        ("subscriptions", "Add", {"Topics": "u", "Kind_of_its_tasks": "b"}),
    ]:
        page.goto(path)
        dialog = open_dialog(page, name)
        fill(dialog, Name="taken", **values)
        button(dialog, name).click()
        expect(dialog.get_by_label("Name", exact=True)).to_have_accessible_description(re.compile("taken already"))
    assert count("_gate where kinds = '{a}'") == count("_subscription where definition -> 'topics' ? 't'") == 1


def what_was_typed_is_never_ignored(page: Page) -> None:
    add_dead("typed", 1)
    page.goto(task_page("typed"))
    dialog = open_dialog(page, "Replay")
    fill(dialog, Payload="\n")
    button(dialog, "Replay").click()
    expect(dialog.get_by_label("Payload")).to_have_accessible_description("fill this in")

    page.goto("dead")
    fill(page.get_by_role("search", name="Filters"), Kind="typed")
    button(page, "Discard").click()
    expect(page.locator("#news")).to_contain_text("had not been applied")
    dialog = open_dialog(page, "Discard")
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text("This takes 1 task.")


def a_loss_is_warned_of(page: Page) -> None:
    postrider("schedules add busy --cron @daily --kind k --overlap wait")
    postrider("schedules backfill busy --since 2020-01-01 --until 2020-01-04 --yes")
    page.goto("schedules/busy")
    waiting = count("_run where state = 'waiting'")
    expect(open_dialog(page, "Remove")).to_contain_text(f"cancels {waiting} waiting runs")

    page.goto("subscriptions")
    dialog = open_dialog(row(page, "taken"), "Remove")
    button(dialog, "Remove").click()
    expect(dialog).to_contain_text("cannot be counted")

    page.goto("dead?kind=typed")
    dialog = open_dialog(page, "Replay")
    fill(dialog, Into_another_queue="defualt", Rate="1/h")
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text("No worker has ever served a queue named defualt")
    page.goto("dead?kind=entered")
    dialog = open_dialog(page, "Replay")
    fill(dialog, Rate="1/h")
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text(re.compile(r"in about \d+ (hours|days)"))


run(
    a_confirmation_takes_only_what_was_previewed,
    a_republish_sends_only_what_was_previewed,
    a_second_click_changes_nothing,
    enter_never_confirms,
    nothing_is_overwritten_in_silence,
    what_was_typed_is_never_ignored,
    a_loss_is_warned_of,
)
