"""Headless Chromium, driven through its DevTools pipe: no driver, and no port."""

import base64
import json
import os
import subprocess
from itertools import count

_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
]
if hasattr(os, "geteuid") and os.geteuid() == 0:
    _FLAGS.append("--no-sandbox")  # Chromium does not start as root without it.

_SPECIAL_KEYS = {"Tab": {"windowsVirtualKeyCode": 9}, "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"}}


class Browser:
    def __init__(self, binary, profile):
        # Chromium reads commands from descriptor 3, and answers on 4.
        shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
        command = [*shell, binary, *_FLAGS, f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._ids = count(1)
        self._unread = b""
        self._session = {}
        self.events = []
        target = self.send("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.send("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def close(self):
        self._process.terminate()
        self._process.communicate()

    def send(self, method, **params):
        number = next(self._ids)
        message = {"id": number, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        answer = self._receive()
        while answer.get("id") != number:
            answer = self._receive()
        assert "result" in answer, answer
        return answer["result"]

    def open(self, path, fragment="", *, width=1280, height=900, scheme="light", scale=1, touch=False):
        self.send(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=scale, mobile=touch
        )
        self.send("Emulation.setTouchEmulationEnabled", enabled=touch)
        self.send("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        for url in ("about:blank", path.as_uri() + fragment):
            self.events = []
            self.send("Page.navigate", url=url)
            while not self.seen("Page.loadEventFired"):
                self._receive()

    def value(self, expression):
        """What an expression gives, once the page has dealt with the events before it."""
        later = f"new Promise((go) => requestAnimationFrame(() => setTimeout(go))).then(() => {expression})"
        answer = self.send("Runtime.evaluate", expression=later, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        return self.value(f"{_all(selector)}.map((node) => node.textContent)")

    def box(self, selector, text=""):
        """Where on the screen the first element is that matches and has `text` in it."""
        return self.value(f"{_first(selector, text)}.getBoundingClientRect().toJSON()")

    def scroll_to(self, selector, text=""):
        """Bring an element to the middle of the screen, and return the point in its own middle."""
        self.value(f"{_first(selector, text)}.scrollIntoView({{block: 'center'}})")
        box = self.box(selector, text)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def press(self, *keys):
        for key in keys:
            for kind in ("keyDown", "keyUp"):
                self.send("Input.dispatchKeyEvent", type=kind, key=key, **_SPECIAL_KEYS.get(key, {}))

    def type(self, text):
        self.send("Input.insertText", text=text)

    def hover(self, x, y):
        self.send("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)

    def click(self, x, y):
        for kind, buttons in (("mousePressed", 1), ("mouseReleased", 0)):
            self.send("Input.dispatchMouseEvent", type=kind, x=x, y=y, button="left", buttons=buttons, clickCount=1)

    def click_on(self, selector, text=""):
        self.click(*self.scroll_to(selector, text))

    def tap(self, x, y):
        self.send("Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": x, "y": y}])
        self.send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def swipe_up(self, x, y, distance):
        self.send("Input.dispatchTouchEvent", type="touchStart", touchPoints=[{"x": x, "y": y}])
        for share in (0.25, 0.5, 0.75, 1, 1):
            self.send("Input.dispatchTouchEvent", type="touchMove", touchPoints=[{"x": x, "y": y - distance * share}])
        self.send("Input.dispatchTouchEvent", type="touchCancel", touchPoints=[])  # Lifting it would start a fling.

    def screenshot(self):
        return base64.b64decode(self.send("Page.captureScreenshot")["data"])

    def seen(self, *methods):
        return [event["params"] for event in self.events if event.get("method") in methods]

    @property
    def problems(self):
        return self.seen("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")

    def _receive(self):
        while b"\0" not in self._unread:
            more = self._process.stdout.read1()
            assert more, "Chromium has gone."
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        self.events.append(json.loads(message))
        return self.events[-1]


def _all(selector):
    return f"[...document.querySelectorAll({json.dumps(selector)})]"


def _first(selector, text):
    return f"{_all(selector)}.find((node) => node.textContent.includes({json.dumps(text)}))"
