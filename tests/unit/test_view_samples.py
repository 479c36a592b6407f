"""`doctor` asks Slack about every view."""

import cProfile
import importlib
import pkgutil

import bot.views
from sidethread.doctor.view_samples import render_message_samples, render_view_samples


def list_renderers():
    modules = [
        importlib.import_module(module.name)
        for module in pkgutil.iter_modules(bot.views.__path__, prefix="bot.views.")
    ]
    return [
        function
        for module in modules
        for name, function in vars(module).items()
        if name.startswith("render_") and function.__module__ == module.__name__
    ]


def test_every_renderer_contributes_to_a_sample():
    with cProfile.Profile() as profile:
        render_message_samples()
        render_view_samples()
    called_code = {entry.code for entry in profile.getstats()}
    renderers = list_renderers()
    assert renderers
    assert [f"{f.__module__}.{f.__name__}" for f in renderers if f.__code__ not in called_code] == []
