"""The public headers, the list of their declarations, and what the libraries export."""

import difflib
import os
import re
import subprocess
from pathlib import Path

import pytest

from tools import public_api

BUILD = Path(os.environ["TAPER_BUILD_DIR"])
LIBRARY = BUILD / "taper/libtaper.so"
DISTRIBUTED = BUILD / "taper/distributed/libtaper_distributed.so"
# These are opened at run time, so the linker does not tell of a missing export.
MODULES = ("taper/libtaper_z3.so", "cli/libtaper_ranks.so", "python/site/taper/_native*.so")
MOST_INTERNAL_FUNCTIONS = 399


def symbols(file, *options, kinds=None):
    lines = subprocess.check_output(["nm", "--portability", *options, file], text=True)
    rows = map(str.split, lines.splitlines())
    return {name for name, kind, *_ in rows if kinds is None or kind in kinds}


def exports(file, kinds=None):
    return symbols(file, "--dynamic", "--defined-only", kinds=kinds)


def demangled(names):
    return subprocess.check_output(["c++filt"], input="\n".join(sorted(names)), text=True)


@pytest.fixture(scope="module")
def headers():
    return public_api.Headers()


@pytest.fixture(params=[DISTRIBUTED.relative_to(BUILD).as_posix(), *MODULES])
def client(request):
    (file,) = BUILD.glob(request.param)
    return file


def test_the_list_is_what_the_headers_declare(headers):
    listed, declared = public_api.LIST.read_text().splitlines(), headers.listing().splitlines()
    changes = "\n".join(difflib.unified_diff(listed, declared, n=0, lineterm=""))
    assert not changes, f"run `./dev api` if the public surface should change like this:\n{changes}"


def test_each_declared_function_is_exported(headers):
    declared = headers.library_functions()
    assert {"taper_load", "_ZNK5taper6Tensor3dimEv"} < declared
    missing = declared - exports(LIBRARY) - exports(DISTRIBUTED)
    assert not missing, f"not defined, or not after TAPER_API_BEGIN:\n{demangled(missing)}"


def test_few_internal_functions_are_exported():
    internal = {name for name in exports(LIBRARY, kinds="TWi") if "5taper6detail" in name}
    assert 0 < len(internal) <= MOST_INTERNAL_FUNCTIONS, demangled(internal)


@pytest.mark.parametrize("library", [LIBRARY, DISTRIBUTED], ids=lambda path: path.name)
def test_nothing_of_other_projects_is_exported(library):
    own = re.compile(r"taper_|_Z[A-Z]*(hn\d+_N?K?)?5taper")
    assert not demangled(name for name in exports(library) if not own.match(name))


def test_all_that_a_client_needs_is_exported(client):
    needed = {name for name in symbols(client, "-Du", kinds="U") if "5taper" in name}
    assert needed
    missing = needed - exports(LIBRARY) - exports(DISTRIBUTED)
    assert not missing, f"mark these with TAPER_API:\n{demangled(missing)}"


def test_a_client_has_no_copy_of_the_librarys_variables(client):
    """Each would get its own of a hidden variable that a header defines."""

    def variables(file):
        table = subprocess.check_output(["objdump", "--syms", file], text=True)
        own = r"^\S+ .{7} \.(?:data|bss|tdata|tbss)\s.* (_ZZ?NK?5taper\S+)$"
        return {name for name in re.findall(own, table, re.M) if "_GLOBAL__N_" not in name}

    hidden = variables(LIBRARY) - exports(LIBRARY)
    assert hidden
    assert not demangled(variables(client) & hidden)


def test_the_list_has_what_users_can_name(tmp_path):
    (tmp_path / "sample.h").write_text("""
        namespace taper {
        namespace detail { void helper(); }
        class Later;
        inline int twice(int x = 1) { return 2 * x; }
        enum class Choice { No, Yes };
        template <class T>
        class Box {
          int secret_ = 0;
         public:
          explicit Box(int secret) : secret_(secret) {}
          friend bool operator==(const Box&, const Box&) { return true; }
         protected:
          T get() const;
        };
        void act();
        }
    """)
    sample = public_api.Headers(tmp_path, ("sample.h",))
    assert sample.listing().splitlines()[1:] == [
        "taper: template <class T> class Box",
        "    explicit Box(int secret)",
        "    friend bool operator==(const Box&, const Box&)",
        "    protected: T get() const",
        "taper: enum class Choice { No, Yes }",
        "taper: void act()",
        "taper: inline int twice(int x = 1)",
    ]
    assert sample.library_functions() == {"_ZN5taper3actEv", "_ZN5taper6detail6helperEv"}
