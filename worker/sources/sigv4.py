"""Signs requests for Amazon's managed Prometheus, OpenSearch and models. It needs the extra `aws`."""

from urllib.parse import quote, urlencode

import httpx2
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.session import Session

from worker.domain.errors import InputError
from worker.domain.masking import mask_text
from worker.settings.sources import SigV4Settings

SERVICES = {"prometheus": "aps", "opensearch": "es", "model": "bedrock"}  # by backend


class Signer:
    def __init__(self, backend: str, settings: SigV4Settings) -> None:
        if not (service := settings.service or SERVICES.get(backend)):
            raise InputError("sigv4 needs `service` here, such as execute-api")
        self._service, self._region = service, settings.region
        self._session = Session(profile=settings.profile)
        self._session.set_config_variable("region", settings.region)  # for STS, where a role is assumed

    def sign(self, request: httpx2.Request) -> None:
        try:
            if (credentials := self._session.get_credentials()) is None:
                raise NoCredentialsError
            auth = SigV4Auth(credentials.get_frozen_credentials(), self._service, self._region)
        except (BotoCoreError, ClientError, OSError) as error:
            raise InputError(f"no AWS credentials for sigv4: {mask_text(str(error))}") from None
        # The query is signed as it is written, and Amazon reads a space only as %20.
        if query := urlencode(request.url.params.multi_items(), quote_via=quote):
            request.url = request.url.copy_with(query=query.encode())
        signed = AWSRequest(request.method, str(request.url), data=request.content)
        signed.headers["X-Amz-Content-SHA256"] = auth.payload(signed)  # OpenSearch Serverless asks for it
        auth.add_auth(signed)
        request.headers.update(dict(signed.headers.items()))
