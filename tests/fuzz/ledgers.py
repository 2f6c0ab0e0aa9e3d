"""A ledger's bytes through replay, cached, diagnose and `nola ledger`. Pruning must not change what is replayed."""

import contextlib
import io
import tempfile
from pathlib import Path

from nola_cli.commands.ledger import prune, show
from nola_core import NolaError, using
from nola_providers import cached, mock_provider, replay
from nola_providers.ledger import indexing
from nola_providers.ledger.reading import diagnose
from tests.fuzz.damage import ODD
from tests.fuzz.damage import mutate as mutate
from tests.providers.ledger.test_fingerprint import SAMPLE, SCRIPT, sample

WORDS = [*ODD[:-4], b"\n", b"\r\n", b"\xef\xbb\xbf", b"<<<<<<< ", b'"cached":true,', b'"native":{},', b'"draft":true,']
WORDS += [b'"stop":"length",', b'"invalid"', b'"failed"', b'"end":"answered",']


def seeds():
    whole = SAMPLE.read_bytes()
    yield from (whole, whole[:-40], whole.replace(b'"alias"', b'"cached":true,"alias"'))
    yield whole + whole.replace(b'"run":"2', b'"run":"3')
    yield from whole.splitlines(keepends=True)


def _outcome(model):
    with using(model=model, system="Be brief."):
        try:
            return sample()
        except NolaError as error:
            assert error.code in ("NOLA3003", "NOLA3007", "NOLA3008", "NOLA3020", "NOLA3024", "NOLA3028", "NOLA3029")
            str(error).encode("utf-8")
            return error.code


def check(data):
    indexing._indexes.clear()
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
        with contextlib.redirect_stdout(io.StringIO()) as output:
            show([path], verbose=len(data) % 2 == 0)
            prune([path])
        assert b"\x1b" not in output.getvalue().encode("utf-8")
        assert path.read_bytes() == data or _outcome(replay(path)) == before
        path.write_bytes(data)
        _outcome(cached(mock_provider(SCRIPT), path))
        assert not diagnose(path)
