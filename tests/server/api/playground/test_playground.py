"""The playground and the API's docs, in a real Chromium. One browser and one server serve all."""

import json
import re
import shutil

import httpx
import pytest

from maskworld import Client, wire
from maskworld_envs.registry import find_world
from support import STORED, call, running_server

pytestmark = pytest.mark.peer

sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect
expect.set_options(timeout=30_000)
SOLUTION = find_world("household").generate(7, difficulty=0.2).solution
KEY = "sesame"
LAPTOP, PHONE, DESKTOP = (1366, 650), (375, 667), (1920, 1080)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        quiet = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
        chromium = playwright.chromium.launch(executable_path=program, args=quiet)
        yield chromium.new_context(reduced_motion="reduce")


@pytest.fixture(scope="module")
def url(browser):
    with running_server("--api-key", KEY, "--world", STORED / "2" / "house") as (url, _):
        yield url


@pytest.fixture
def client(url):
    with Client(url, api_key=KEY) as client:
        yield client


@pytest.fixture
def open_tab(browser):
    """Opens tabs that must neither crash nor call another host. The browser sends the key."""
    tabs, requests, crashes = [], [], []

    def open_tab(address, *, with_key=True):
        tabs.append(tab := browser.new_page())
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", lambda error: crashes.append(error))
        if with_key:
            tab.set_extra_http_headers({"Authorization": f"Bearer {KEY}"})
        tab.goto(address)
        return tab

    yield open_tab
    for tab in tabs:
        tab.close()
    assert not crashes
    assert all(request.startswith(("http://127.0.0.1:", "blob:", "data:")) for request in requests)


@pytest.fixture
def page(open_tab, url):
    page = open_tab(url)
    expect(page.locator(".state summary")).to_contain_text("0 changed")
    return page


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def choose_world(page, name):
    page.get_by_role("combobox", name="World").select_option(name)
    expect(page.locator(".settings").last).to_contain_text(name)


def steer(branch):
    """Return the branch's steering panel, unfolded."""
    panel = branch.locator(".steering")
    branch.page.evaluate("new Promise(requestAnimationFrame)")  # The layout may yet fold it.
    if panel.get_attribute("open") is None:
        panel.locator("summary").click()
    return panel


def export(branch):
    with branch.page.expect_download() as download:
        press(branch, "Export")
    return wire.Transcript.model_validate_json(download.value.path().read_text())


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
    expect(second.locator(".state summary")).to_contain_text("0 unlike A")
    for action in SOLUTION[1:]:
        act(second, action)
    expect(second.locator(".score")).to_have_text(f"won in {len(SOLUTION)}")
    expect(second.locator("dd small").first).to_contain_text("in A:")
    expect(first.locator(".score")).to_have_text("step 1")

    assert [step.action for step in export(second).steps] == SOLUTION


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
    choose_world(page, "house")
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
    expect(page.locator(".branch").nth(count).locator(".state summary")).to_contain_text("unlike")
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
    expect(page.locator(".settings")).to_contain_text(["household", "from A at step 1"])

    choose_world(page, "apps")
    page.get_by_label("Seed").fill("8")
    page.get_by_label("Seed").press("Enter")
    expect(page.locator(".settings").last).to_contain_text("seed 8")
    expect(page.locator(".score")).to_have_text(["step 1", "step 2", "step 0"])
    assert ids_in(page)[:2] == ids
    assert [len(client.transcript(episode).steps) for episode in ids] == [1, 2]

    client.close_episode(ids[0])
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("Could not open branch A")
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


def test_each_branch_has_its_own_steering_and_keeps_it_across_a_reload(page, client):
    first = page.locator(".branch").first
    first.get_by_label("Style").select_option("terse")
    first.get_by_label("Fault rate").fill("1")
    act(first, "look")
    second = fork(page, first)
    steer(second).get_by_label("Fault rate").fill("0")

    page.reload()
    summaries = ["terse, timeout at rate 1", "terse (from the next step)"]
    expect(page.locator(".steering summary small")).to_have_text(summaries)
    expect(first.get_by_label("Style")).to_have_value("terse")
    expect(act(first, "look")).to_contain_text("injected fault: timeout")
    expect(act(second, "look")).not_to_contain_text("injected fault")
    sent = [client.transcript(episode).steps[-1].steering for episode in ids_in(page)]
    assert sent == [None, wire.Steering(style="terse")]


def test_a_reload_keeps_the_form_and_each_branchs_settings(page):
    act(page.locator(".branch"), "look")
    page.get_by_role("combobox", name="Grounding").select_option("rules")
    page.get_by_label("Temperature").fill("5")
    page.get_by_label("Difficulty").fill("0.6")
    page.get_by_label("Block size").fill("")
    choose_world(page, "apps")

    page.reload()
    expect(page.locator(".settings").last.locator("span")).to_have_text(
        ["apps", "seed 7", "rules", "temperature 5", "difficulty 0.6"]
    )
    expect(page.locator(".settings").first.locator("span")).to_have_text(
        ["household", "seed 7", "checked", "block size 4", "difficulty 0.2"]
    )
    form = page.evaluate("[...new FormData(document.forms.episode).values()]")
    assert form == ["apps", "7", "rules", "", "5", "0.6"]


def test_faults_that_a_program_set_survive_a_change_of_style(open_tab, url, client):
    faults = (wire.Fault(kind="timeout", at_step=2), wire.Fault(kind="slip", rate=0.33))
    steering = wire.Steering(noise=0.33, faults=faults)
    episode = client.reset(seed=7, grounding="rules", steering=steering).episode_id
    branch = open_tab(f"{url}/#{episode}").locator(".branch")
    expect(branch.locator(".steering")).to_contain_text("timeout at step 2, slip at rate 0.33")
    branch.get_by_label("Style").select_option("terse")
    act(branch, "look")
    expected = wire.Steering(style="terse", noise=0.33, faults=faults)
    assert client.transcript(episode).steps[0].steering == expected


def test_one_tab_never_deletes_or_unsteers_what_another_has_played(page, open_tab, client):
    [episode], other = ids_in(page), open_tab(page.url)
    other.get_by_label("Style").select_option("verbose")
    act(other.locator(".branch"), "look")
    stale = open_tab(page.url)
    expect(stale.locator(".score")).to_have_text("step 1")

    choose_world(page, "apps")
    other.get_by_label("Style").select_option("terse")
    act(other.locator(".branch"), "inventory")
    stale.get_by_role("button", name=SOLUTION[0], exact=True).click()
    expect(stale.locator(".score")).to_have_text("step 3")
    expect(stale.get_by_label("Style")).to_have_value("terse")
    press(stale, "Close")
    press(other, "look")
    expect(other.locator(".score")).to_have_text("step 4")
    styles = [step.steering and step.steering.style for step in client.transcript(episode).steps]
    assert styles == ["verbose", "terse", None, None]


def test_closing_is_undone_in_order_and_frees_no_name(page):
    first = page.locator(".branch").first
    act(first, "look")
    fork(page, fork(page, first))
    ids = ids_in(page)
    for _ in range(3):
        press(page.locator(".branch").last, "Close")
    expect(page.locator(".branch")).to_have_count(0)
    press(page, "New episode")
    expect(page.locator(".branch h2")).to_have_text("Branch D")

    for name in "ABC":
        press(page, f"Undo closing {name}")
    expect(page.locator(".branch h2")).to_have_text([f"Branch {name}" for name in "ABCD"])
    assert ids_in(page)[:3] == ids
    act(first, "inventory")


def test_an_episode_that_the_server_has_lost_is_exported_whole(page, client):
    branch = page.locator(".branch")
    act(branch, SOLUTION[0])
    branch.get_by_label("Style").select_option("terse")
    act(branch, SOLUTION[1])
    [episode] = ids_in(page)
    stored = client.transcript(episode)
    client.close_episode(episode)

    press(branch, "inventory")
    expect(page.get_by_role("alert")).to_contain_text("You can still export it")
    assert export(branch) == stored


def test_a_fork_is_compared_with_its_parent(page):
    second = fork(page, page.locator(".branch").first)
    act(second, SOLUTION[0])
    third = fork(page, second)
    expect(third.locator(".state summary")).to_contain_text("0 unlike B")
    act(third, SOLUTION[1])
    held = SOLUTION[1].removeprefix("take ").partition(" from")[0]
    expect(third.locator("dd small")).to_have_text(["in B: nothing", f"in B: …, {held}, …"])
    press(second, "Close")
    expect(page.locator(".state summary").last).not_to_contain_text("unlike")


def test_a_login_shows_in_the_state(page):
    solution = find_world("apps").generate(7, difficulty=0.2).solution
    login = next(action for action in solution if json.loads(action)["name"].endswith("_login"))
    choose_world(page, "apps")
    expect(page.locator(".state summary")).to_contain_text("0 changed")
    act(page.locator(".branch"), login)
    expect(page.locator("dt.changed")).to_contain_text("login/")


def test_an_unknown_address_says_so_and_the_page_still_works(page, url):
    for fragment in ("nonsense", "A=", "A=../worlds", "=x", "%ff%00", "A=x.y", "x" * 5000):
        before = page.url
        page.goto(f"{url}/#{fragment}")
        expect(page.get_by_role("alert")).to_contain_text(fragment[:8])
        expect(page).to_have_url(re.compile(r"#A=\w{32}$"))
        assert page.url != before
    act(page.locator(".branch"), "look")

    page.goto(f"{page.url}&nonsense=1&A={ids_in(page)[0]}")
    expect(page.locator(".branch h2")).to_have_text(["Branch A", "Branch B"])


CLIPPED_PARTS = """(branch) => {
    const outer = branch.getBoundingClientRect();
    const isClipped = (part) => {
        const { left, right, top, bottom } = part.getBoundingClientRect();
        const fits = left >= outer.left && right <= outer.right && bottom <= outer.bottom;
        return !fits || top < 0 || part.scrollWidth > part.clientWidth + 1;
    };
    return [...branch.querySelectorAll("header > *, .act > input, .act > button")]
        .filter(isClipped).map((part) => part.outerHTML);
}"""


@pytest.mark.parametrize("world", ["household", "apps"])
def test_the_transcript_has_room_and_nothing_is_cut_off(page, world):
    choose_world(page, world)
    branch = page.locator(".branch").last
    for _ in range(3):
        for width, height in (PHONE, DESKTOP, LAPTOP):
            page.set_viewport_size({"width": width, "height": height})
            branch.evaluate("branch => branch.scrollIntoView({ block: 'end' })")
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            expect(branch).to_be_in_viewport(ratio=0.98)
            assert branch.locator(".transcript").bounding_box()["height"] > 0.35 * height
            assert branch.evaluate(CLIPPED_PARTS) == []
        fork(page, branch)

    steer(branch)
    branch.locator(".state summary").click()
    assert branch.evaluate(CLIPPED_PARTS) == []


@pytest.mark.parametrize("width", [375, 1280])
def test_every_fork_opens_on_screen(page, width):
    page.set_viewport_size({"width": width, "height": 700})
    branch = page.locator(".branch").first
    for _ in range(3):
        branch = fork(page, branch)
        expect(branch).to_be_in_viewport(ratio=0.98)
    page.get_by_role("navigation").get_by_role("button", name="A", exact=True).click()
    expect(page.locator(".branch").first).to_be_in_viewport(ratio=0.98)
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_guarded_server_asks_for_its_key(open_tab, url):
    page = open_tab(url, with_key=False)
    expect(page.get_by_role("alert")).to_have_text("This server needs an API key.")
    for wrong in ("barley", "sésame"):
        page.get_by_label("API key").fill(wrong)
        page.get_by_role("button", name="Connect").click()
        expect(page.get_by_role("alert")).to_contain_text("That API key is wrong")
    page.get_by_label("API key").fill(KEY)
    page.get_by_role("button", name="Connect").click()
    expect(page.locator(".observation")).to_contain_text("Your task is")


def test_the_api_docs_execute_an_example_offline_and_with_a_key(open_tab, url):
    page = open_tab(f"{url}/docs", with_key=False)
    press(page, "Authorize")
    page.locator(".auth-container input").fill(KEY)
    page.get_by_role("button", name="Apply credentials").click()
    press(page, "Close")
    page.get_by_text("/v1/reset", exact=True).click()
    press(page, "Try it out")
    press(page, "Execute")
    expect(page.locator(".live-responses-table")).to_contain_text("Your task is")


def test_every_example_in_the_api_docs_works_in_the_pages_order(url):
    """This sends what Execute sends, since Swagger UI takes seconds to draw each operation."""
    replies = {}
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, timeout=60) as http:
        for path, operations in http.get("/openapi.json").json()["paths"].items():
            for method, operation in operations.items():
                values = {p["name"]: p["example"] for p in operation.get("parameters", [])}
                content = operation.get("requestBody", {}).get("content")
                body = content["application/json"]["example"] if content else None
                query = None if "{" in path else values
                reply = http.request(method, path.format(**values), params=query, json=body)
                replies[method, path] = reply

    assert "needs a chat model" in replies.pop(("post", "/predict")).text  # This server has none.
    assert replies["post", "/v1/step"].json()["info"]["valid"]
    assert replies["get", "/v1/episodes/{episode_id}/state"].json()["step"] == 1
    for route, reply in replies.items():
        assert reply.is_success and '"error":' not in reply.text, route
