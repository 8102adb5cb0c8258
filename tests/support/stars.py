"""What the terminal and the page must both make of stars and underscores."""

LITERAL = [
    "321*123=39483，47*89=4183",
    "2*3 + 4*5 = 2**3 + 3**2",
    "(1+2)*3 = 3*(1+2)",
    "（1+2）*3=3*（1+2）",
    "(a+b)**2 - c**(2)",
    "体积=长*宽*高",
    "删除*.log和*.tmp",
    "*.log,*.tmp or test*",
    "src/*/a and lib/*/b",
    "src/**/a and lib/**/b",
    "删除**/*.log和**/dist",
    "138****1234和139****5678",
    "尾号****和****的卡",
    "张*三和李*四",
    "用 *args和**kwargs",
    "count(*) and sum(*)",
    'either "*" or "*"',
    "__init__.py and __main__",
]

# Markdown, and the part of it that is emphasised.
EMPHASISED = {
    "这是**重点**内容": "重点",
    "**注意：**这是正文": "注意：",
    "**注意：**Python 很慢": "注意：",
    "用Python**很快**3倍": "很快",
    "答案是**42**。": "42",
    "他说**“好”**就走了": "“好”",
    "**名称**(name)": "名称",
    "これは**大事**です": "大事",
    "**중요**합니다": "중요",
    "So **6*7** it is": "6*7",
    "**Note:** the rest": "Note:",
    "Up (**50%**).": "50%",
    "**Pawl**'s own": "Pawl",
    "Edit **.env** now": ".env",
    "An *aside*, and more": "aside",
    "A *(small)* one": "(small)",
    "An _aside_.": "aside",
    "All ***three***!": "three",
}


def without_markers(source):
    inner = EMPHASISED[source]
    before, _, after = source.partition(inner)
    return before.rstrip("*_") + inner + after.lstrip("*_")
