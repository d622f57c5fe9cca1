"""Our server with a secret and TLS."""

import secrets
from collections.abc import Sequence
from pathlib import Path

from .servers import Anabranch, Lab, output


class Secured(Anabranch):
    """It needs a token and TLS until it crashes, after which its records can be counted plainly."""

    def __init__(self, lab: Lab) -> None:
        super().__init__(lab)
        self.url = self.url.replace("http:", "https:")
        self.with_secret = ["env", f"ANABRANCH_SECRET={secrets.token_hex(32)}"]
        self.certificate, self.key = (Path(lab.folder, name) for name in ("tls.pem", "tls.key"))
        make = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=bench"
        extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        output([*make.split(), *extensions.split(), "-out", self.certificate, "-keyout", self.key])

    def command(self) -> Sequence[object]:
        tls = ["--tls-cert", self.certificate, "--tls-key", self.key]
        is_secured = self.url.startswith("https:")
        return [*self.with_secret, *super().command(), *tls] if is_secured else super().command()

    def crash(self, *, cold: bool = False) -> None:
        self.url = self.url.replace("https:", "http:")
        super().crash(cold=cold)

    def admitting(self) -> list[str]:
        """The words before a client's command that give it a token and have it trust the server."""
        token = output([*self.with_secret, self.lab.binary, "token"]).strip()
        trust = [
            f"{name}={self.certificate}" for name in ("NODE_EXTRA_CA_CERTS", "ANABRANCH_TLS_CA")
        ]
        return ["env", *trust, f"ANABRANCH_TOKEN={token}"]
