from type_names import defined_types, has_distinct_type_names

SOURCE = """\
namespace shoal::ps {
class Declared;
namespace {
struct Private {};
}  // namespace
template <typename T>
class Ledger final : public Base {
  struct Nested {};
};
enum class Phase { kOpen };
}  // namespace shoal::ps
"""


def test_only_definitions_that_the_linker_sees_count():
    assert defined_types(SOURCE) == ["shoal::ps::Ledger", "shoal::ps::Phase"]


def test_a_name_may_recur_only_in_another_namespace(tmp_path, capsys):
    texts = {"a.h": SOURCE, "b.h": SOURCE.replace("::ps", "::cli"), "c.cc": SOURCE}
    a, b, c = (str(tmp_path / name) for name in texts)
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    assert has_distinct_type_names([a, b])
    assert not has_distinct_type_names([a, b, c])
    assert f"shoal::ps::Ledger is defined in {a} and in {c}" in capsys.readouterr().out
