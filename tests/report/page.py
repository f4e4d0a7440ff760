"""A report in a browser, as a test handles it. This needs no selenium to be imported."""

import time
from contextlib import contextmanager

from vcd_torch.report.page import write_page

# As WebDriver numbers these keys.
END, LEFT, UP, RIGHT, DOWN = "\ue010", "\ue012", "\ue013", "\ue014", "\ue015"


class Page:
    def __init__(self, browser, path, downloads):
        self.browser, self.path, self._downloads, self.run = browser, path, downloads, browser.execute_script

    def open(self, result=None, *arguments):
        """Without a result, the page that is there."""
        if result is not None:
            write_page(result, self.path, *arguments)
        self.browser.get(self.path.as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)", selector)

    def press(self, label, place=0):
        self.browser.find_elements("xpath", f"//button[starts-with(., '{label}')]")[place].click()

    def press_for(self, file, label):
        row = f"//div[@class='file'][div[@class='path'] = '{file}']"
        self.browser.find_element("xpath", f"{row}//button[starts-with(., '{label}')]").click()

    def type(self, *keys):
        self.find("#list").send_keys(*keys)

    def choose(self, selector, option):
        self.find(selector).find_element("xpath", f"option[. = '{option}']").click()

    def save(self, label, name):
        """Gives the file that a button saves, beside the page."""
        if label != "Save decisions":
            self.find("#export summary").click()
        self.press(label)
        saved = self._downloads / name
        self.wait(lambda: [*self._downloads.iterdir()] == [saved] and saved.stat().st_size)
        return saved.replace(self.path.with_name(name))

    def wait(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    @contextmanager
    def narrowed(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
        try:
            yield
        finally:
            self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
