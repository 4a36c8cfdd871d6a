"""The console is easy: on a phone, with a screen reader, and after a mistake."""

import os
import re

import pika
from axe_playwright_python.sync_playwright import Axe
from browser import (
    SECRET,
    URL,
    add,
    add_dead,
    button,
    count,
    fill,
    fleet,
    open_dialog,
    postrider,
    row,
    run,
    sql,
    task_page,
    until,
)
from playwright.sync_api import Page, expect

PHONE = {"width": 360, "height": 560}
LONG = "a" * 100


def the_search_box_takes_whatever_is_pasted(page: Page) -> None:
    keys = ["0193f1c2-7a4e-7c3b-9d2a-5b8e1f0a6c47", "d41d8cd98f00b204e9800998ecf8427e", "deadbeef"]
    page.goto("tasks")
    for key in keys:
        add("found", 1, f", key => '{key}'")
        page.get_by_role("searchbox").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("[data-label=Key]")).to_have_text([key])
    short_id = page.locator("tbody a.id")
    address = URL + short_id.get_attribute("href")
    page.get_by_role("searchbox").fill(short_id.inner_text())
    page.keyboard.press("Enter")
    expect(page).to_have_url(address)


def a_mistake_stays_beside_its_field(page: Page) -> None:
    for path in ["tasks", "dead", "audit"]:
        page.goto(path)
        fill(page.get_by_role("search", name="Filters"), Since="yesterdayish")
        page.keyboard.press("Enter")
        since = page.get_by_role("search", name="Filters").get_by_label("Since")
        expect(since).to_have_attribute("aria-invalid", "true")
        expect(since).to_have_value("yesterdayish")

    page.goto("tasks")
    for label, text in [
        ("Most attempts", "0"),
        ("Most attempts", "1.5"),
        ("Timeout", "soon"),
        ("Kind", "a b"),
        ("Priority", "9"),
        ("Not before", "never"),
        ("Payload", "{"),
        ("Queue", "a/b"),
    ]:
        dialog = open_dialog(page, "Enqueue")
        fill(dialog, **{"Kind": "k", label: text})
        button(dialog, "Enqueue").click()
        expect(dialog.get_by_label(label, exact=True)).to_have_accessible_description(re.compile(r"^(?!.*\w_\w).+"))
        button(dialog, "Close").click()

    page.goto("new-schedule")
    fill(page, Name="s", Kind="k", Expression="* * *")
    button(page, "Create").click()
    expect(page.get_by_label("Expression")).to_have_attribute("aria-invalid", "true")
    page.goto("tenants")
    dialog = open_dialog(page, "Weigh a tenant")
    fill(dialog, Tenant="t", Weight="0")
    button(dialog, "Weigh a tenant").click()
    expect(dialog.get_by_label("Weight")).to_have_attribute("aria-invalid", "true")
    expect(dialog).not_to_contain_text("constraint")


def long_things_fit_a_phone(page: Page) -> None:
    error = "E'TypeError: no id\\n    at run (a.js:1)\\n\\nNode.js v20'"
    add_dead(LONG, 1, error, more=f", queue => '{LONG}', key => '{LONG * 5}', tenant => '{LONG}'")
    postrider(f"kinds set {LONG} --rate 1/s --reason {LONG}")
    for size in [{"width": 1280, "height": 800}, PHONE]:
        page.set_viewport_size(size)
        for path in ["", "tasks", "dead", "queues", "audit", f"kinds/{LONG}", task_page(LONG)]:
            page.goto(path)
            expect(page.locator("main")).to_contain_text(LONG)
            assert page.evaluate("document.documentElement.scrollWidth") <= size["width"], path

    page.goto(f"tasks?kind={LONG}")
    cell = page.locator("[data-label='Last error']")
    expect(cell).to_have_text("TypeError: no id…", use_inner_text=True)
    cell.locator("summary").click()
    expect(cell.locator("pre")).to_be_visible()
    page.goto("dead")
    dialog = open_dialog(page, "Replay")
    button(dialog, "Preview").click()
    expect(button(dialog, "Replay 1 task")).to_be_in_viewport(ratio=1)
    page.goto("tasks")
    expect(button(open_dialog(page, "Enqueue"), "Enqueue")).to_be_in_viewport(ratio=1)


def the_audit_trail_can_be_searched_and_followed(page: Page) -> None:
    postrider("tasks cancel --kind found --key deadbeef --error-code '(none)' --actor night-shift --yes")
    page.goto("audit")
    fill(page, Who="NIGHT")
    page.keyboard.press("Enter")
    expect(page.locator("[data-label=Detail]")).to_have_text(["error code (none)key deadbeefkind found"])
    page.get_by_role("link", name="found").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("found")


def an_old_secret_does_not_lock_out_the_new_one(page: Page) -> None:
    old = page.context.browser.new_context(http_credentials={"username": "operator", "password": f"old {SECRET}"})
    assert {old.request.get(URL).status for _ in range(10)} == {401}
    assert page.goto("").status == 200


def each_new_screen_does_its_job(page: Page) -> None:
    add("flow", 1, ", tenant => 'ann'")
    sql("""insert into postrider._step (task_id, name, type, state, number, started_at, finished_at)
        select id, name, type, s.state, 1, now() - interval '3 days', ended from postrider.tasks,
            (values ('reserve', 'step', 'succeeded', now() - interval '2 days'), ('packed', 'signal', 'waiting', null))
            s (name, type, state, ended)
        where kind = 'flow'""")
    page.goto(task_page("flow"))
    expect(page.locator(".timeline").first).to_contain_text("waiting, 3d")
    dialog = open_dialog(page, "Signal")
    fill(dialog, Name="packed")
    button(dialog, "Signal").click()
    expect(page.get_by_role("heading", name="Signals")).to_be_visible()

    topic = f"odd.{sql('select current_database()')}"
    postrider(f"subscriptions add odd --kind quick --topic {topic}")
    with (
        fleet("--handler quick=true --name one"),
        pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as amqp,
    ):
        amqp.channel().basic_publish("postrider.events", topic, b"no JSON")
        until("_subscription where parked = 1", 1)
        add("quick", 1)
        page.goto("kinds/quick")
        expect(page.locator("[data-label='Run p50']")).to_have_text(re.compile(r"\d"))
        dialog = open_dialog(page, "Change")
        fill(dialog, Keep_dead_tasks_for="30d")
        button(dialog, "Change").click()
        expect(page.locator(".facts")).to_contain_text("dead 30days")

        page.goto("parked")
        expect(row(page, "subscription odd")).to_contain_text("no JSON")
        every_page_is_accessible(page)
        page.goto("parked")
        button(open_dialog(page, "Retry"), "Retry").click()
        expect(page.locator("#news")).to_have_text("Sent back 1 message.")

    page.goto("tenants")
    expect(row(page, "ann").locator("[data-label='Run time']")).to_contain_text("%")
    postrider("tenants set ann --weight 2")
    page.goto("erasure")
    dialog = open_dialog(page, "Erase")
    fill(dialog, Tenant="ann")
    button(dialog, "Preview").click()
    expect(dialog).to_contain_text("backups")
    button(dialog, "Erase 1 task").click()
    expect(page.locator("#news")).to_have_text("Erased 1 task and 0 events.")
    assert count("tasks where tenant = 'ann'") == count("_tenant") == 0


def every_page_is_accessible(page: Page) -> None:
    add_dead("quick", 1)
    postrider("dead replay --kind quick --yes")
    postrider("schedules add nightly --cron @yearly --kind quick")
    postrider("schedules run nightly")
    paths = [
        "",
        "tasks",
        "tasks?since=never",
        task_page("flow"),
        task_page("quick"),
        task_page(LONG),
        "dead",
        "replays",
        f"replays/{sql('select id from postrider._replay')}",
        "parked",
        "queues",
        "kinds/quick",
        "tenants",
        "workers",
        "schedules",
        "schedules/nightly",
        "new-schedule",
        f"runs/{sql('select id from postrider._run')}",
        "subscriptions",
        "erasure",
        "audit",
        "nowhere",
    ]
    violations = []
    for scheme, paths_in_scheme in [("light", paths), ("dark", ["", "dead", "workers"])]:
        page.emulate_media(color_scheme=scheme)
        for path in paths_in_scheme:
            page.goto(path)
            if path == "dead":
                dialog = open_dialog(page, "Replay")
                button(dialog, "Preview").click()
                expect(dialog).to_contain_text("This takes")
                violations += [(path, found) for found in Axe().run(page).response["violations"]]
                button(dialog, "Close").click()
            violations += [(path, found) for found in Axe().run(page).response["violations"]]
    assert not violations, [(path, found["id"], found["nodes"][0]["html"][:120]) for path, found in violations]


run(
    the_search_box_takes_whatever_is_pasted,
    a_mistake_stays_beside_its_field,
    long_things_fit_a_phone,
    the_audit_trail_can_be_searched_and_followed,
    an_old_secret_does_not_lock_out_the_new_one,
    each_new_screen_does_its_job,
)
