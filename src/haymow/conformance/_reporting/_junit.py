"""A report as JUnit XML."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from haymow.conformance._contract import Outcome
from haymow.conformance._reporting._findings import Findings

# XML cannot hold these even as character references.
_FORBIDDEN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit(report: Findings) -> str:
    root = Element("testsuites", name="haymow")
    suite = SubElement(root, "testsuite", name=report.component)
    properties = SubElement(suite, "properties")
    for name in ("sha256", "version", "inner", "profile", "strict", "seed", "would_pass"):
        if (value := getattr(report, name)) is not None:
            SubElement(properties, "property", name=name, value=str(value))
    for result in report.results:
        case = SubElement(suite, "testcase", classname=report.component, name=result.check.id)
        case.set("time", f"{result.seconds:.3f}")
        if result in report.failures:
            tag = "error" if result.outcome is Outcome.ERROR else "failure"
            element = SubElement(case, tag, message=result.message, type=result.check.level)
            element.text = str(result)
        # JUnit has no warnings, so these count as skipped.
        elif result.outcome is not Outcome.PASSED:
            why = "SHOULD not met" if result.outcome is Outcome.FAILED else str(result.outcome)
            why = f"waived ({result.waiver})" if result.waiver else why
            SubElement(case, "skipped", message=f"{why}: {result.message}").text = str(result)
    tags = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, suite):
        for total, tag in tags.items():
            element.set(total, str(len(suite.findall(f"testcase/{tag}"))))
        element.set("time", f"{sum(result.seconds for result in report.results):.3f}")
    indent(root)
    text = _FORBIDDEN.sub(lambda found: f"\\u{ord(found[0]):04x}", tostring(root, "unicode"))
    # The output is ASCII, so it stays valid in whatever encoding the caller writes it.
    return f'<?xml version="1.0"?>\n{text.encode("ascii", "xmlcharrefreplace").decode()}\n'
