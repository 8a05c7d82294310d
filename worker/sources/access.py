"""The way to one server: whom we trust, our own certificate, a proxy, and Amazon's signature."""

import ssl

import httpx2

from worker.domain.errors import InputError
from worker.settings.sources import AccessSettings


class Access:
    """Its methods raise InputError."""

    def __init__(self, name: str, settings: AccessSettings) -> None:
        self._settings, self._loaded = settings, list[int]()
        try:
            self.tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError:
            raise InputError(f"ca_file {settings.ca_file} holds no readable PEM certificate") from None
        self.renew_certificate()
        self._signer = None
        if settings.sigv4:
            try:
                from worker.sources.sigv4 import Signer
            except ImportError:
                raise InputError("sigv4 needs the extra `aws`: pip install 'sre-rca[aws]'") from None
            self._signer = Signer(name, settings.sigv4)

    def proxy(self) -> httpx2.Proxy | None:
        if not (url := self._settings.proxy_url):
            return None
        if url.scheme == "http":
            return httpx2.Proxy(str(url))
        tls = ssl.create_default_context()  # not ours, as our certificate is for the server alone
        if self._settings.ca_file:
            tls.load_verify_locations(self._settings.ca_file)
        return httpx2.Proxy(str(url), ssl_context=tls)

    def renew_certificate(self) -> None:
        """Such files are rotated, some daily. Call it from the thread that makes the connections."""
        certificate, key = self._settings.cert_file, self._settings.key_file
        if not certificate:
            return
        try:
            if (changed := [file.stat().st_mtime_ns for file in (certificate, key) if file]) != self._loaded:
                self.tls.load_cert_chain(certificate, key, password="")  # or OpenSSL would ask the terminal for one
                self._loaded = changed
        except OSError:
            files = f"cert_file {certificate}" + f" with key_file {key}" * bool(key)
            raise InputError(f"{files} is not a PEM certificate with its own key, without a password") from None

    def sign(self, request: httpx2.Request) -> None:
        """It may wait for new credentials."""
        if self._signer:
            self._signer.sign(request)
