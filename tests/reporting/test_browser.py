"""The report as Chromium shows it, driven through the DevTools protocol on a pipe."""

import base64
import json
import os
import shutil
import signal
import subprocess
import threading
from itertools import count

import pytest

import popdyn

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--remote-debugging-pipe",
]


class Tab:
    def __init__(self, process):
        self._process, self._numbers, self._unread = process, count(1), b""
        self._session, self.events = {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def _read(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "Chromium has gone"
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": next(self._numbers), "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (reply := self._read()).get("id") != message["id"]:
            pass
        return reply["result"]

    def heard(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.heard("Page.loadEventFired") or self.value("location.protocol") != "file:":
            self._read()

    def value(self, expression):
        found = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        return found["result"]["value"]

    @property
    def requests(self):
        urls = [event["request"]["url"] for event in self.heard("Network.requestWillBeSent")]
        return [url for url in urls if not url.startswith("data:")]

    @property
    def complaints(self):
        kinds = "Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"
        return [event for kind in kinds for event in self.heard(kind)]


@pytest.fixture
def tab(tmp_path):
    if not (chromium := shutil.which("chromium")) or os.name != "posix":
        pytest.skip("needs chromium on PATH")
    flags = [*FLAGS, f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)  # without which it does not start as root
    # Chromium reads commands from descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh", chromium, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        watchdog = threading.Timer(180, os.killpg, [process.pid, signal.SIGKILL])
        watchdog.start()
        try:
            yield Tab(process)
        finally:
            watchdog.cancel()
            os.killpg(process.pid, signal.SIGKILL)


def test_the_report_stands_alone_on_a_desktop_a_phone_and_paper(tab, hostile, tmp_path):
    # First a page with both faults, to show that they would be noticed.
    (faulty := tmp_path / "faulty.html").write_text("<img src=absent.png><script>oops()</script>")
    tab.open(faulty)
    assert (tmp_path / "absent.png").as_uri() in tab.requests
    assert tab.complaints

    path = popdyn.report(hostile, path=tmp_path / "report.html")
    tab.open(path)
    assert tab.value("document.title").startswith(hostile.model.name)
    assert tab.value("document.querySelectorAll('script, i').length") == 0
    assert "<b>k</b>" in tab.value("document.querySelector('.equations').innerText")
    loaded = tab.value("[...document.images].map(image => image.naturalWidth > 0)")
    assert len(loaded) > 15 and all(loaded)

    for width in (1280, 700, 360):
        screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        tab.call("Emulation.setDeviceMetricsOverride", **screen)
        assert tab.value("document.documentElement.scrollWidth") <= width
        # At 280 pixels, a panel's smallest letters are 10 pixels high.
        assert min(tab.value("[...document.images].map(image => image.width)")) >= 280
    assert base64.b64decode(tab.call("Page.printToPDF")["data"]).startswith(b"%PDF")
    assert tab.requests == [path.as_uri()]
    assert tab.complaints == []
