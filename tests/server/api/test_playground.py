"""In a real Chromium."""

import json
import re
import shutil

import pytest

from maskworld import wire
from maskworld_envs.registry import find_world
from support import STORED, call, running_server

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=30_000)
SOLUTION = find_world("household").generate(7, difficulty=0.2).solution


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture(scope="module")
def guarded():
    with running_server("--api-key", "sesame") as (url, _):
        yield url


@pytest.fixture
def page(browser, url):
    page, requests, crashes = browser.new_page(reduced_motion="reduce"), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: crashes.append(error))
    page.goto(url)
    expect(page.locator(".score")).to_have_text("step 0")
    yield page
    page.close()
    assert not crashes
    assert all(request.startswith(("http://127.0.0.1:", "blob:", "data:")) for request in requests)


def act(branch, action):
    taken = branch.locator(".steps li").count()
    branch.get_by_label("Action").fill(action)
    branch.get_by_label("Action").press("Enter")
    expect(branch.locator(".steps li")).to_have_count(taken + 1)
    expect(branch.locator(".score")).to_contain_text(f" {taken}")
    expect(branch).to_have_attribute("aria-busy", "false")
    return branch.locator(".steps li").last


def test_play_fork_compare_win_and_export(page):
    page.emulate_media(reduced_motion="no-preference")
    first, second = (page.locator(".branch").nth(number) for number in range(2))
    first.get_by_role("button", name=SOLUTION[0], exact=True).click()
    expect(first.locator("dd.changed").first).to_contain_text(SOLUTION[0].removeprefix("go to "))

    step = first.locator(".steps li").last
    step.get_by_label("Denoising pass").fill("0")
    expect(step.locator(".masked")).to_be_visible()

    first.get_by_role("button", name="Fork", exact=True).click()
    expect(second.locator("summary")).to_contain_text("0 unlike A")
    for action in SOLUTION[1:]:
        act(second, action)
    expect(second.locator(".score")).to_have_text(f"won in {len(SOLUTION)}")
    expect(second.locator("dd small").first).to_contain_text("in A:")
    expect(first.locator(".score")).to_have_text("step 1")

    with page.expect_download() as download:
        second.get_by_role("button", name="Export").click()
    transcript = wire.Transcript(**json.loads(download.value.path().read_text()))
    assert [step.action for step in transcript.steps] == SOLUTION


def test_pinned_generated_and_repaired_text_differ_in_colour(page):
    page.get_by_label("Temperature").fill("9")
    with page.expect_response("**/state"):
        page.get_by_role("button", name="New episode").click()
    step = act(page.locator(".branch"), SOLUTION[0])
    expect(step.locator(".source")).to_have_text("repaired")
    step.get_by_label("Denoising pass").press("End")
    step.get_by_label("Denoising pass").dispatch_event("input")  # Stops the animation.
    spans = [step.locator(".pinned"), step.locator(".repaired"), page.locator(".legend .generated")]
    colours = {span.first.evaluate("span => getComputedStyle(span).color") for span in spans}
    assert len(colours - {""}) == 3


def test_steering_holds_from_the_next_step_and_its_errors_show(page):
    page.get_by_label("Fault rate").fill("1")
    expect(act(page.locator(".branch"), "look")).to_contain_text("injected fault: timeout")
    page.get_by_label("Directives").fill("Be rude.")
    page.get_by_role("button", name="inventory").click()
    expect(page.get_by_role("alert")).to_contain_text("follows instructions")


def test_tools_are_offered_and_markup_stays_text(page):
    page.get_by_role("combobox", name="World").select_option("apps")
    page.get_by_role("button", name="supervisor_complete_task").click()
    assert json.loads(page.get_by_label("Action").input_value())["name"].endswith("complete_task")
    markup = "<img src=x onerror=alert(1)>"
    expect(act(page.locator(".branch"), markup).locator(".action")).to_have_text(markup)
    expect(page.locator(".branch img")).to_have_count(0)


def test_a_transcript_model_is_seen_denoising(page):
    house = STORED / "2" / "house"
    with running_server("--world", house) as (url, _):
        page.goto(url)
        page.get_by_role("combobox", name="World").select_option("house")
        expect(page.locator(".branch")).to_contain_text("steps remembered")
        step = act(page.locator(".branch"), "inventory")
        step.get_by_label("Denoising pass").fill("0")
        expect(step.locator(".masked")).to_be_visible()
        step.get_by_label("Denoising pass").press("End")
        expect(step.locator(".generated")).to_have_text("You are not carrying anything.")


def actions(branch):
    return branch.locator(".action:not([hidden])")


def ids_in(page):
    return [part.partition("=")[2].partition(".")[0] for part in page.url.split("#")[1].split("&")]


def fork(page, branch):
    count = page.locator(".branch").count()
    branch.get_by_role("button", name="Fork", exact=True).click()
    expect(page.locator(".branch").nth(count).locator("summary")).to_contain_text("unlike")
    return page.locator(".branch").nth(count)


def hold_next_step(page):
    """Returns a function that lets the held request go on."""
    held = []
    page.route("**/v1/step", lambda route: held.append(route), times=1)

    def release():
        while not held:
            page.wait_for_timeout(10)
        held[0].continue_()

    return release


def lose_reply(route):
    route.fetch()
    route.abort()


def test_branches_outlive_reload_back_and_new_episodes(page, url, client):
    first = page.locator(".branch").first
    act(first, SOLUTION[0])
    act(fork(page, first), "inventory")
    ids = ids_in(page)

    page.reload()
    expect(page.locator(".score")).to_have_text(["step 1", "step 2"])
    page.goto(f"{url}/health")
    page.go_back()
    expect(page.locator(".branch h2")).to_contain_text(["Branch A", "from A at step 1"])

    page.get_by_role("combobox", name="World").select_option("apps")
    expect(page.locator(".branch h2").last).to_contain_text("apps, seed 7")
    page.get_by_label("Seed").fill("8")
    page.get_by_label("Seed").press("Enter")
    expect(page.locator(".branch h2").last).to_contain_text("apps, seed 8")
    expect(page.locator(".score")).to_have_text(["step 1", "step 2", "step 0"])
    assert ids_in(page)[:2] == ids
    assert [len(client.transcript(episode).steps) for episode in ids] == [1, 2]

    client.close_episode(ids[0])
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("no longer has branch A")
    expect(page.locator(".score")).to_have_text(["step 2", "step 0"])


def fill_call(branch, action):
    wanted = json.loads(action)
    branch.get_by_role("button", name=re.compile(f"^{wanted['name']} ")).click()
    for name, value in wanted["arguments"].items():
        control = branch.get_by_label(re.compile(f"^{name} "))
        if control.evaluate("control => control.tagName") == "SELECT":
            control.select_option(json.dumps(value))
        else:
            control.fill(str(value))
    return json.loads(branch.get_by_label("Action", exact=True).input_value())


def open_question(page):
    world = find_world("apps")
    tasks = ((seed, world.generate(seed, difficulty=0.2)) for seed in range(99))
    seed, task = next(pair for pair in tasks if isinstance(pair[1].goal.get("answer"), int | float))
    page.get_by_label("Seed").fill(str(seed))
    page.get_by_role("combobox", name="Grounding").select_option("rules")
    page.get_by_role("combobox", name="World").select_option("apps")
    expect(page.locator(".task")).to_have_text(task.instruction)
    return page.locator(".branch").first, task


def test_a_question_is_answered_through_typed_forms_and_a_loss_says_why(page):
    branch, task = open_question(page)
    expect(branch.locator(".tool").last).to_contain_text(re.compile(r"\w+ \w+ \w+"))
    loser = fork(page, branch)
    for number, action in enumerate(task.solution, start=1):
        assert fill_call(branch, action) == json.loads(action)
        branch.get_by_role("button", name="Step", exact=True).click()
        expect(branch.locator(".score")).to_contain_text(f" {number}")
    expect(branch.locator(".score")).to_contain_text("won")
    expect(branch.locator(".task")).to_be_in_viewport()

    fill_call(loser, call("supervisor_complete_task", answer="no idea"))
    loser.get_by_label("answer").press("Enter")
    expect(loser.locator(".score")).to_have_text("lost in 1")
    expect(loser.get_by_role("status")).to_contain_text('The answer "no idea" is wrong.')


def test_the_form_keeps_each_type(page):
    properties = {
        "zip": {"type": "string"},
        "id": {"type": "integer"},
        "urgent": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "size": {"$ref": "#/$defs/Size"},
        "tags": {"type": "array"},
        "note": {"type": "string"},
    }
    tool = {
        "name": "t",
        "parameters": {"properties": properties, "$defs": {"Size": {"enum": [1, 2]}}},
    }
    show = """async (tool) => {
        const { ToolForm } = await import("./playground/tool-form.js");
        const form = new ToolForm(tool, { onChange: (text) => (window.written = text) });
        document.body.replaceChildren(form.root);
    }"""
    page.evaluate(show, tool)
    for name, text in {"zip": "10115", "id": str(2**60 + 1), "tags": '["a", 1]'}.items():
        page.get_by_label(re.compile(f"^{name} ")).fill(text)
    page.get_by_label("urgent").select_option("false")
    page.get_by_label("size").select_option("2")
    arguments = {"zip": "10115", "id": 2**60 + 1, "urgent": False, "size": 2, "tags": ["a", 1]}
    assert json.loads(page.evaluate("written")) == {"name": "t", "arguments": arguments}
    page.get_by_label("tags").fill("a, b")
    expect(page.locator("textarea:invalid")).to_have_count(1)


def test_typing_and_forking_during_a_step_wait_their_turn(page):
    first, second = (page.locator(".branch").nth(number) for number in range(2))
    release = hold_next_step(page)
    first.get_by_label("Action").click()
    page.keyboard.type("look\ninventory\nhel")
    first.get_by_role("button", name="Fork", exact=True).click()
    expect(first.locator(".pending")).to_have_text("Playing: look; inventory")
    release()
    expect(actions(second)).to_have_text(["look", "inventory"])
    expect(first.get_by_label("Action")).to_have_value("hel")
    for branch in (first, second):
        act(branch, SOLUTION[0])


def test_a_double_click_plays_one_action(page):
    branch = page.locator(".branch")
    branch.get_by_role("button", name=SOLUTION[0], exact=True).click()
    expect(branch.locator(".score")).to_have_text("step 1")
    page.mouse.down(click_count=2)  # The second half, on whatever is under the pointer by now.
    page.mouse.up(click_count=2)
    act(branch, "look")
    expect(actions(branch)).to_have_text([SOLUTION[0], "look"])


def test_a_lost_reply_is_recovered(page):
    branch = page.locator(".branch")
    page.route("**/v1/step", lose_reply, times=1)
    act(branch, "look")
    expect(page.get_by_role("alert")).to_be_hidden()

    page.route("**/v1/step", lose_reply, times=1)
    page.route("**/v1/episodes/*", lambda route: route.abort(), times=1)
    branch.get_by_role("button", name="inventory").click()
    expect(page.get_by_role("alert")).to_contain_text("The server is not answering")
    expect(branch.get_by_label("Action")).to_have_value("inventory")
    branch.get_by_label("Action").fill("help")
    branch.get_by_label("Action").press("Enter")
    expect(actions(branch)).to_have_text(["look", "inventory", "help"])


def test_an_outage_at_load_keeps_the_branches_in_the_url(page):
    act(page.locator(".branch"), "look")
    page.route("**/v1/episodes/*", lambda route: route.abort(), times=1)
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("The server is not answering")
    page.get_by_role("button", name="New episode").click()
    expect(page.locator(".score")).to_have_text("step 1")


def test_sliders_show_their_values(page):
    page.get_by_label("Noise").fill("0.35")
    expect(page.locator(".value")).to_have_text(["0.20", "0.35", "0.00"])


@pytest.mark.parametrize("width", [375, 1280])
def test_every_fork_opens_on_screen(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    branch = page.locator(".branch").first
    for _ in range(3):
        branch = fork(page, branch)
        expect(branch).to_be_in_viewport(ratio=0.98)
    page.get_by_role("navigation").get_by_role("button", name="A").click()
    expect(page.locator(".branch").first).to_be_in_viewport(ratio=0.98)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_guarded_server_asks_for_its_key(page, guarded):
    page.goto(guarded)
    expect(page.get_by_role("alert")).to_have_text("This server needs an API key.")
    for wrong in ("barley", "sésame"):
        page.get_by_label("API key").fill(wrong)
        page.get_by_role("button", name="Connect").click()
        expect(page.get_by_role("alert")).to_contain_text("That API key is wrong")
    page.get_by_label("API key").fill("sesame")
    page.get_by_role("button", name="Connect").click()
    expect(page.locator(".observation")).to_contain_text("Your task is")


def test_the_api_docs_work_offline_and_with_a_key(page, guarded):
    page.goto(f"{guarded}/docs")
    page.get_by_role("button", name="Authorize", exact=True).click()
    page.locator(".auth-container input").fill("sesame")
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).click()
    page.get_by_text("/v1/worlds").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("household")
