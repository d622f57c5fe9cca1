"""Where the SDK tells of what no caller is waiting to hear."""

import logging

log = logging.getLogger("anabranch")
