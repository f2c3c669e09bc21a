from django.template import Context, Template

from apps.runs.models import RunStatus


def render(source, **values):
    return Template(source).render(Context(values))


def test_a_table_writes_each_heading_once_and_keeps_text_as_text():
    source = """{% table name, cost in rows %}
      {% column "Name" %}{{ name }}
      {% column heading "number" %}{{ cost|number }}
      {% column "Hidden" if not rows %}never
      {% column "Actions" "actions" if rows %}
    {% endtable %}"""
    assert render(source, rows=[("<b>", 1200)], heading='"Cost"') == (
        '<div class="table"><table class="stacked"><thead><tr><th scope="col">Name</th>'
        '<th scope="col" class="number">&quot;Cost&quot;</th>'
        '<th scope="col"><span class="visually-hidden">Actions</span></th></tr></thead><tbody>'
        '<tr><th scope="row">&lt;b&gt;</th><td data-label="&quot;Cost&quot;" class="number">1,200</td>'
        '<td class="actions"></td></tr>\n</tbody></table></div>'
    )


def test_a_status_looks_the_same_by_its_label_and_by_its_choice():
    assert render("{% status it %}", it=RunStatus.ON_HOLD) == render('{% status "On Hold" %}')
    assert 'class="badge warn"' in render('{% status "On Hold" %}')
