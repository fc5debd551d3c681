"""Lets threadpoolctl see and limit the extension's threads."""

import threadpoolctl

from margrave._margrave import __version__


class MargraveController(threadpoolctl.LibController):
    user_api = "margrave"
    internal_api = "margrave"
    filename_prefixes = ("_margrave",)
    check_symbols = ("margrave_get_num_threads", "margrave_set_num_threads")

    def get_num_threads(self) -> int:
        return self.dynlib.margrave_get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        self.dynlib.margrave_set_num_threads(num_threads)

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(MargraveController)
