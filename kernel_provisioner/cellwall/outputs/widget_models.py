"""The core ipywidgets 8 models, and what each field of their state may hold."""

from enum import Enum, auto

BASE = "@jupyter-widgets/base"
CONTROLS = "@jupyter-widgets/controls"
OUTPUT = "@jupyter-widgets/output"


class Kind(Enum):
    NUMERIC = auto()  # a flag, a number, a range, a selection or a date
    TEXT = auto()  # shown as it is
    MATH = auto()  # shown as text, then typeset
    LABEL = auto()  # text or HTML, then typeset
    HTML = auto()
    CSS = auto()
    WORDS = auto()  # becomes class names
    FORMAT = auto()  # a d3 number format
    REFERENCE = auto()
    OUTPUTS = auto()
    UPLOADS = auto()


# fmt: off
_NAMED_AFTER_VIEW = (
    "Accordion", "Audio", "Box", "Button", "Checkbox", "ColorPicker", "ColorsInput", "Combobox", "Controller",
    "ControllerAxis", "ControllerButton", "DatePicker", "Datetime", "Dropdown", "FileUpload",
    "FloatLogSlider", "FloatRangeSlider", "FloatSlider", "FloatText", "FloatsInput", "GridBox", "HBox",
    "HTML", "HTMLMath", "Image", "IntRangeSlider", "IntSlider", "IntText", "IntsInput", "Label", "Password",
    "Play", "RadioButtons", "Select", "SelectMultiple", "SelectionRangeSlider", "SelectionSlider", "Stack",
    "Tab", "TagsInput", "Text", "Textarea", "Time", "ToggleButton", "ToggleButtons", "VBox", "Valid", "Video",
)
_STYLED = (
    "Button", "Checkbox", "Description", "HTML", "HTMLMath", "Label", "Progress", "Slider", "Text",
    "ToggleButton", "ToggleButtons",
)
# Model name: its module, its view's module and its view's name.
MODELS: dict[str, tuple[str, str, str | None]] = {
    **{f"{name}Model": (CONTROLS, CONTROLS, f"{name}View") for name in _NAMED_AFTER_VIEW},
    **{f"{name}StyleModel": (CONTROLS, BASE, "StyleView") for name in _STYLED},
    "BoundedFloatTextModel": (CONTROLS, CONTROLS, "FloatTextView"),
    "BoundedIntTextModel": (CONTROLS, CONTROLS, "IntTextView"),
    "FloatProgressModel": (CONTROLS, CONTROLS, "ProgressView"),
    "IntProgressModel": (CONTROLS, CONTROLS, "ProgressView"),
    "NaiveDatetimeModel": (CONTROLS, CONTROLS, "DatetimeView"),
    "LinkModel": (CONTROLS, CONTROLS, None),
    "DirectionalLinkModel": (CONTROLS, CONTROLS, None),
    "LayoutModel": (BASE, BASE, "LayoutView"),
    "OutputModel": (OUTPUT, OUTPUT, "OutputView"),
}

_FIELDS = {
    **dict.fromkeys((
        "_view_count", "allow_duplicates", "autoplay", "base", "concise", "connected", "continuous_update",
        "controls", "description_allow_html", "disabled", "ensure_option", "indent", "index", "interval",
        "loop", "max", "min", "multiple", "playing", "pressed", "readout", "repeat", "rows", "selected_index",
        "show_repeat", "step", "tabbable", "timestamp", "value",
    ), Kind.NUMERIC),
    **dict.fromkeys((
        "accept", "allowed_tags", "error", "mapping", "msg_id", "name", "options", "placeholder", "tooltip",
        "tooltips",
    ), Kind.TEXT),
    **dict.fromkeys((
        "_dom_classes", "bar_style", "behavior", "box_style", "button_style", "icon", "icons", "orientation",
        "tag_style",
    ), Kind.WORDS),
    **dict.fromkeys(("axes", "buttons", "children", "layout", "style"), Kind.REFERENCE),
    **dict.fromkeys(("_options_labels", "titles"), Kind.MATH),
    **dict.fromkeys(("height", "width"), Kind.CSS),
    "description": Kind.LABEL,
    "readout_format": Kind.FORMAT,
}
# fmt: on
_OWN_FIELDS = {
    ("ColorPickerModel", "value"): Kind.CSS,
    ("ColorsInputModel", "allowed_tags"): Kind.CSS,
    ("ColorsInputModel", "value"): Kind.CSS,
    ("ComboboxModel", "value"): Kind.TEXT,
    ("FileUploadModel", "value"): Kind.UPLOADS,
    ("FloatsInputModel", "allowed_tags"): Kind.NUMERIC,
    ("FloatsInputModel", "format"): Kind.FORMAT,
    ("HTMLMathModel", "value"): Kind.HTML,
    ("HTMLModel", "value"): Kind.HTML,
    ("IntsInputModel", "allowed_tags"): Kind.NUMERIC,
    ("IntsInputModel", "format"): Kind.FORMAT,
    ("LabelModel", "value"): Kind.MATH,
    ("OutputModel", "outputs"): Kind.OUTPUTS,
    ("PasswordModel", "value"): Kind.TEXT,
    ("TagsInputModel", "value"): Kind.TEXT,
    ("TextModel", "value"): Kind.TEXT,
    ("TextareaModel", "value"): Kind.TEXT,
    ("ValidModel", "readout"): Kind.MATH,
}

MEDIA_MODELS = frozenset({"ImageModel", "AudioModel", "VideoModel"})
LINK_MODELS = frozenset({"LinkModel", "DirectionalLinkModel"})


def kind_of(model: str, key: str) -> Kind | None:
    """None for a field that is not passed on by the general rules."""
    if model not in MODELS or (model in MEDIA_MODELS and key == "value"):
        return None
    if key != "_view_count" and (model == "LayoutModel" or model.endswith("StyleModel")):
        return Kind.CSS if key.isidentifier() and not key.startswith("_") else None
    return _OWN_FIELDS.get((model, key)) or _FIELDS.get(key)


def identity(model: str) -> dict[str, str | None]:
    """The fields that choose the browser's code. The host states them; the guest's are ignored."""
    module, view_module, view = MODELS[model]
    version = "1.0.0" if module == OUTPUT else "2.0.0"
    return {
        "_model_module": module,
        "_model_module_version": version,
        "_model_name": model,
        "_view_module": view_module,
        "_view_module_version": version,
        "_view_name": view,
    }
