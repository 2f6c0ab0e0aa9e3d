"""A ledger's bytes through replay, cached, diagnose and `nola ledger`. Pruning must not change what is replayed."""

import contextlib
import io
import re
import tempfile
from pathlib import Path

from nola_cli.commands.ledger import diff, prune, show
from nola_core import NolaError, using
from nola_providers import cached, mock_provider, record, replay
from nola_providers.ledger import indexing
from nola_providers.ledger.reading import diagnose
from tests.fuzz.damage import ODD
from tests.fuzz.damage import mutate as mutate
from tests.providers.ledger.test_fingerprint import SAMPLE, SCRIPT, sample

WORDS = [*ODD[:-4], b"\n", b"\r\n", b"\xef\xbb\xbf", b"<<<<<<< ", b'"cached":true,', b'"native":{},', b'"draft":true,']
WORDS += [b'"stop":"length",', b'"invalid"', b'"failed"', b'"end":"answered",']
WORDS += [b'"sample":1,', b'"order":"a",', b'"pricing":{"input":1},', b'{"shared":"a"}', b"<redacted 1>"]


def seeds():
    whole = SAMPLE.read_bytes()
    yield from (whole, whole[:-40], whole.replace(b'"alias"', b'"cached":true,"alias"'))
    yield whole + whole.replace(b'"run":"2', b'"run":"3')
    yield from whole.splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as folder:
        _outcome(record(mock_provider(SCRIPT), path := Path(folder, "version 2")))
        yield re.sub(rb'"(run|ask)":"[^"]*"', rb'"\1":"1"', path.read_bytes())


def _outcome(model):
    with using(model=model, system="Be brief."):
        try:
            return sample()
        except NolaError as error:
            assert error.code in ("NOLA3003", "NOLA3007", "NOLA3008", "NOLA3020", "NOLA3024", "NOLA3028", "NOLA3029")
            str(error).encode("utf-8")
            return error.code


def check(data):
    indexing.forget_indexes()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger")
        path.write_bytes(data)
        findings = diagnose(path)
        before = _outcome(replay(path))
        assert bool(findings) == (before == "NOLA3007")
        if findings:
            assert all(found.render().encode("utf-8") for found in findings)
            return
        _outcome(replay(path, volatile=[r"\d+"]))
        _outcome(replay(path, tools=["stock"], redact=["tyre"]))
        with contextlib.redirect_stdout(io.StringIO()) as output:
            show([path], verbose=len(data) % 2 == 0)
            diff(SAMPLE, path)
            prune([path])
        assert b"\x1b" not in output.getvalue().encode("utf-8")
        assert path.read_bytes() == data or _outcome(replay(path)) == before
        path.write_bytes(data)
        _outcome(cached(mock_provider(SCRIPT), path))
        assert not diagnose(path)
