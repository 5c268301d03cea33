from scripts.check_notices import lacking_notice


def test_a_library_with_no_notice_is_named():
    files = [
        "npuc/_native.cpython-311-x86_64-linux-gnu.so",
        "npuc/lib/libfmt.so.9",
        "npuc/lib/libzip.so.4",
        "npuc.libs/libcrypto-0a1b2c3d.so.3",
        "npuc-0.1.0.dist-info/licenses/libfmt.txt",
        "npuc-0.1.0.dist-info/licenses/libssl.txt",
    ]
    assert lacking_notice(files) == ["libzip"]
