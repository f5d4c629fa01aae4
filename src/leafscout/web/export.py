"""The phone app: the page, the models and the runtime as a directory of static files."""

import base64
import hashlib
import json
import logging
import math
import os
from importlib import metadata, resources
from typing import Any

from leafscout.diagnosis.model import Model, load
from leafscout.diagnosis.model_file import BUNDLED_MODELS, ModelFile, open_session, read_model_file
from leafscout.output import OutputDirectory
from leafscout.web import npm_packages
from leafscout.web.config import PAGE_DIRECTORY, build_page_config
from leafscout.web.npm_packages import EXIF_READER, ONNXRUNTIME_WEB
from leafscout.web.self_test import compute_tolerance, make_test_pixels

logger = logging.getLogger(__name__)

_PHONE_DIRECTORY = PAGE_DIRECTORY.with_name("phone")
_MAX_IMAGE_MEGABYTES = 50
_MEASURED_SIZE = 1500
_MAX_SELF_TEST_VALUES = 256
_SERVICE_WORKER, _CONFIG, _LICENSES = "service-worker.js", "config.json", "licenses.txt"
_MANIFEST_LINKS = b"""<link rel="manifest" href="manifest.json">
<link rel="apple-touch-icon" href="icon-192.png">
</head>"""


def export_web(
    output_directory: str | os.PathLike[str], model: str | os.PathLike[str] | None = None
) -> None:
    """Write the app into a new or empty directory, or over a previous export.

    A page file that the user edited is kept. If Leafscout's own version of it has changed since,
    the edited one may no longer fit the others, so it is backed up and replaced.
    """
    source_files = _read_source_files()
    file_names = [*source_files, _CONFIG, _LICENSES]
    with OutputDirectory(output_directory, "web", file_names, exclusive=True) as output:
        service_worker = source_files.pop(_SERVICE_WORKER)
        edited_files = _read_edited_files(output, source_files)
        generated_files, config = _build_model_files(load(model))
        files = source_files | edited_files | generated_files
        files |= _build_release_files(files, config, service_worker)
        for name in set(output.file_names) - files.keys():
            output.remove(name)
        for name, content in files.items():
            if name not in edited_files:
                output.stage(name).write_bytes(content)
    for name in edited_files:
        logger.info("Kept your edited %s. Delete it and export again to reset it.", name)
    megabytes = sum(map(len, files.values())) / 1e6
    logger.info(
        "Wrote the app to %s (%.1f MB). Put it on any static HTTPS host.", output.path, megabytes
    )


def _read_source_files() -> dict[str, bytes]:
    files = {
        path.name: path.read_bytes()
        for directory in (PAGE_DIRECTORY, _PHONE_DIRECTORY)
        for path in sorted(directory.glob("[!.]*"))
        if not path.name.endswith(".d.ts")
    }
    return files | {"index.html": files["index.html"].replace(b"</head>", _MANIFEST_LINKS)}


def _read_edited_files(output: OutputDirectory, source_files: dict[str, bytes]) -> dict[str, bytes]:
    return {
        name: (output.path / name).read_bytes()
        for name, content in source_files.items()
        if output.is_edited(name)
        and output.get_written_hash(name) == hashlib.sha256(content).hexdigest()
    }


def _build_model_files(model: Model) -> tuple[dict[str, bytes], dict[str, Any]]:
    """Return the models, libraries and licences by file name, and the config that names them."""
    from leafscout.segmentation import get_browser_config

    segmenter, segmenter_content = read_model_file(BUNDLED_MODELS / "leaf.onnx", "segmenter")
    runtime = npm_packages.read_package_files(ONNXRUNTIME_WEB)
    exif_reader = npm_packages.read_package_files(EXIF_READER)
    contents = {
        "model": (".onnx", model.serialize()),
        "segmenter": (".onnx", segmenter_content),
        # Not `.mjs`, which some hosts serve with a media type that browsers refuse.
        "script": (".js", runtime[npm_packages.ONNXRUNTIME_SCRIPT]),
        "wasm": (".wasm", runtime[npm_packages.ONNXRUNTIME_WASM]),
        "exifReader": (".js", exif_reader["exif-reader.js"]),
    }
    stems = {
        "script": "onnxruntime",
        "wasm": "onnxruntime",
        "exifReader": "exifreader",
    }
    # With its hash in its name, a file can never be paired with another export's config.
    names = {
        key: f"{stems.get(key, key)}-{hashlib.sha256(content).hexdigest()[:12]}{suffix}"
        for key, (suffix, content) in contents.items()
    }
    files = {names[key]: content for key, (_, content) in contents.items()}
    files[_LICENSES] = _format_licenses(model, segmenter, exif_reader["LICENSE"]).encode()
    self_tests = {}
    sizes = {"model": model.info.input_size, "segmenter": segmenter.metadata["input_size"]}
    for key, size in sizes.items():
        input_name = f"{names[key]}.input"
        files[input_name], self_test = _build_self_test(files[names[key]], size)
        self_tests[key] = self_test | {"input": input_name}
    size_error = f"the file is larger than this app's limit of {_MAX_IMAGE_MEGABYTES} MB"
    return files, build_page_config(model, _MAX_IMAGE_MEGABYTES * 10**6, size_error) | {
        "baseModel": model.id,
        "features": {"measure": True, "adapt": False, "report": False},
        "files": names,
        "selfTests": self_tests,
        "measurement": get_browser_config(model),
        "measuredSide": _MEASURED_SIZE,
        "licenses": _LICENSES,
    }


def _build_self_test(graph: bytes, size: int) -> tuple[bytes, dict[str, Any]]:
    """Return the test pixels, and a sample of each expected output, for `self-test.js`."""
    session = open_session(graph)
    pixels = make_test_pixels(size)
    outputs = {}
    for node, expected in zip(
        session.get_outputs(), session.run(None, {"pixels": pixels}), strict=True
    ):
        tolerance = compute_tolerance(expected)
        # A rounding error near a threshold can change a decision, and the heat map follows it.
        if tolerance and node.name not in {"heatmap", "confidence"}:
            stride = math.ceil(expected.size / _MAX_SELF_TEST_VALUES) | 1  # odd: all columns
            values = expected.ravel()[::stride].astype(float).round(4).tolist()
            outputs[node.name] = {"values": values, "stride": stride, "tolerance": tolerance}
    return pixels.tobytes(), {"outputs": outputs}


def _format_licenses(model: Model, segmenter: ModelFile, exif_reader_license: bytes) -> str:
    # The npm package has no licence file. The Python package of the same project has.
    onnxruntime = resources.files("onnxruntime")
    unstated = "The model file states no terms. Ask whoever trained it."
    sections = {
        f"Diagnosis model {model.id}": model.info.license_terms or unstated,
        "Segmentation model": segmenter.metadata.get("license_terms") or unstated,
        "Leafscout": metadata.distribution("leafscout").read_text("licenses/LICENSE")
        or "Apache License 2.0",
        f"ONNX Runtime Web {ONNXRUNTIME_WEB.version}": (onnxruntime / "LICENSE").read_text("utf-8"),
        f"ExifReader {EXIF_READER.version} (source: https://github.com/mattiasw/ExifReader)": (
            exif_reader_license.decode()
        ),
        "Components of ONNX Runtime": (onnxruntime / "ThirdPartyNotices.txt").read_text("utf-8"),
    }
    return "\n".join(
        f"{title}\n{'=' * len(title)}\n\n{text.strip()}\n" for title, text in sections.items()
    )


def _build_release_files(
    files: dict[str, bytes], config: dict[str, Any], service_worker: bytes
) -> dict[str, bytes]:
    """Return the config, and then the service worker, whose change announces a new release."""
    hashes = {name: _compute_integrity(content) for name, content in files.items()}
    release_content = json.dumps([hashes, config]).encode() + service_worker
    release = hashlib.sha256(release_content).hexdigest()[:12]
    config_content = json.dumps(config | {"release": release}).encode()
    hashes[_CONFIG] = _compute_integrity(config_content)
    header = f'const RELEASE = "{release}";\nconst FILES = {json.dumps(hashes, indent=2)};\n\n'
    return {_CONFIG: config_content, _SERVICE_WORKER: header.encode() + service_worker}


def _compute_integrity(content: bytes) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(content).digest()).decode()}"
