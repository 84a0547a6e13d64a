"""Descriptions for the tiny components of `guests`."""

from haymow._wasm.description import Description, Setting, encode_description


def described(binary, *settings, name="tiny", complete=True, **fields):
    declared = {setting: Setting(name=setting) for setting in settings}
    description = Description(name=name, settings=declared, complete=complete, **fields)
    return binary + encode_description(description)
