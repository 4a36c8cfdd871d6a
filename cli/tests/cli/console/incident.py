"""An operator's way through the console, behind a TLS proxy. The last argument is markup that a task holds."""

import re
import sys

from browser import open_dialog, run, tls_proxy
from playwright.sync_api import Locator, Page, expect

MARKUP = sys.argv[-1]


def go_to(page: Page, section: str) -> None:
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=section).click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(section)
    page.wait_for_load_state()


def expect_markup_as_text(page: Page, *places: Locator) -> None:
    for place in places:
        expect(place).to_contain_text(MARKUP[:40])
    expect(page.locator("#injected, img[src=x]")).to_have_count(0)


def find_and_correct_a_failed_task(page: Page) -> None:
    expect(page.get_by_role("region", name="Queue default").locator("canvas")).to_have_count(2)
    go_to(page, "Tasks")
    page.get_by_label("State").select_option("dead")
    page.get_by_label("Error contains").fill("ONERROR")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{URL}tasks?state=dead&error=ONERROR")
    expect_markup_as_text(page, page.locator("td[data-label=Key]"), page.locator("td[data-label='Last error']"))
    page.locator("tbody a.id").click()
    expect_markup_as_text(page, page.locator("h2 + pre"), page.locator("pre.error"), page.locator(".facts").first)
    expect(page.locator(".timeline rect")).to_have_count(2)

    dialog = open_dialog(page, "Replay")
    dialog.get_by_label("Payload").fill("{amount}")
    dialog.get_by_role("button", name="Replay").click()
    expect(dialog).to_contain_text("this is not JSON")
    dialog.get_by_label("Payload").fill('{"amount": 12345678901234567890.10}')
    dialog.get_by_role("button", name="Replay").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("finished")


def replay_the_rest(page: Page) -> None:
    go_to(page, "Dead letters")
    dialog = open_dialog(page, "Replay")
    dialog.get_by_role("button", name="Preview").click()
    expect(dialog).to_contain_text("2 dead tasks of charge in default")
    dialog.get_by_role("button", name="Replay 2 tasks").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("finished")
    expect(page.locator(".figures")).to_contain_text("Succeeded2")


def pause_a_queue_by_keyboard(page: Page) -> None:
    go_to(page, "Queues")
    page.get_by_role("button", name="Pause", exact=True).press("Enter")
    page.keyboard.type(MARKUP)
    with page.expect_navigation():
        page.keyboard.press("Enter")
    expect(page.get_by_role("row", name=re.compile("^default"))).to_contain_text("paused")
    go_to(page, "Audit")
    expect_markup_as_text(page, page.locator("tbody tr").first)


def create_and_edit_a_schedule(page: Page) -> None:
    go_to(page, "Schedules")
    page.get_by_role("link", name="New schedule").click()
    page.wait_for_load_state()
    page.get_by_label("Expression").fill("0 0 30 2 *")
    expect(page.locator("#instants")).to_contain_text("never")
    for label, text in [("Name", "nightly"), ("Expression", "30 2 * * *"), ("Time zone", "Europe/Berlin")]:
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_label("Kind", exact=True).fill("settle")
    expect(page.locator("#instants li")).to_have_count(5)
    page.get_by_role("button", name="Create").click()
    page.get_by_role("link", name="Edit").click()
    page.wait_for_load_state()
    page.get_by_label("Expression").fill("30 3 * * *")
    page.get_by_role("button", name="Save").click()
    expect(page).to_have_url(f"{URL}schedules/nightly")
    expect(page.locator(".instants li").first).to_contain_text("03:30")


def get_through_an_incident(page: Page) -> None:
    page.goto("")
    find_and_correct_a_failed_task(page)
    replay_the_rest(page)
    pause_a_queue_by_keyboard(page)
    create_and_edit_a_schedule(page)
    go_to(page, "Workers")
    go_to(page, "Subscriptions")


with tls_proxy() as URL:
    run(get_through_an_incident, url=URL)
