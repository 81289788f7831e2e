"""What an older file holds, in the shape of the newest format. The file itself never changes."""

import json

import h5py


def metadata_of_format_1(file: h5py.File) -> dict[str, str | bytes]:
    """Format 1 has the arrays of format 2, less those that are optional. Its metadata differs.

    That lay in attributes, with the fingerprints as bare text.
    """
    attributes = file.attrs
    in_json = ("origin", "settings", "history", "data_paths", "progress")
    metadata = {name: attributes[name] for name in in_json if name in attributes}
    for name in ("fingerprint", "data_fingerprint"):
        if name in attributes:
            metadata[name] = json.dumps(str(attributes[name]))
    if "settings" in metadata:
        settings = json.loads(metadata["settings"])
        if settings["model"] in ("svdpp", "rbm", "multimf", "ordrec"):  # which had no such start
            metadata["settings"] = json.dumps({**settings, "shrunk_biases": False})
        if settings["model"] == "bayes-ordrec":  # which kept samples, of the ratings alone
            metadata["settings"] = json.dumps({**settings, "use": [], "keep_samples": True})
    metadata["time_problem"] = json.dumps(
        "This data was stored in format 1, which has no times. Convert its source again"
    )
    return metadata
