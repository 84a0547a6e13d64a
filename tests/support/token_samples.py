"""Texts of many kinds, and how many tokens o200k counts in each. None was used to fit the weights.

To count them again, with tiktoken installed: `python tests/support/token_samples.py`.
"""

# ruff: noqa: RUF001

import base64
import json
import random
import uuid

_RANDOM = random.Random(0)
_FIELDS = ["north meadow", "river bottom", "orchard strip", "upper pasture", "long acre"]


def _noise(size):
    return bytes(int(_RANDOM.random() * 256) for _ in range(size))


_ROWS = [
    {
        "id": 1040 + 37 * index,
        "field": _FIELDS[index % 5],
        "moisture": round(_RANDOM.random() * 30, 2),
        "baledAt": f"2025-07-{index % 28 + 1:02}T14:{index:02}:00Z",
        "sold": index % 3 == 0,
        "tags": ["hay", "round"],
    }
    for index in range(40)
]
_ENGLISH = (
    "I ordered a replacement belt for our baler last Tuesday, and the tracking page still says"
    " that it is waiting to be collected. Rain is forecast for the weekend, so we really"
    " cannot afford to wait much longer. Could you check whether the warehouse has sent"
    " it?\n\nI'm sorry about the"
    " delay. It looks as though the parcel missed the courier, but I have now moved it to overnight"
    " delivery at no extra charge. You should receive a confirmation within the hour."
)
_CHINESE = (
    "上周二我为打捆机订购了一条新皮带。物流页面到现在还显示等待取件。天气预报说周末会下雨。"
    "我们实在不能再等了。请帮我查一下仓库是否已经发货。非常抱歉给您带来不便。包裹错过了快递。"
    "我已经免费为您改成次日送达。您会在一个小时之内收到确认邮件。"
)

SAMPLES = {
    "English": _ENGLISH,
    "German": "Am Dienstag habe ich einen neuen Riemen für unsere Presse bestellt, aber laut der"
    " Sendungsverfolgung wartet er noch immer auf die Abholung. Für das Wochenende ist Regen"
    " angesagt, deshalb können wir nicht länger warten. Könnten Sie bitte im Lager nachfragen?",
    "Spanish": "El martes pasado pedí una correa nueva para nuestra empacadora, y la página de"
    " seguimiento todavía dice que está esperando la recogida. Han anunciado lluvia para el fin de"
    " semana, así que no podemos esperar mucho más. ¿Podría comprobar si ya salió del almacén?",
    "Polish": "We wtorek zamówiłem nowy pasek do naszej prasy, a na stronie przesyłki wciąż widać,"
    " że czeka na odbiór. Na weekend zapowiadają deszcz, więc nie możemy dłużej zwlekać. Czy mogą"
    " państwo sprawdzić, czy magazyn już go wysłał?",
    "Russian": "Во вторник я заказал новый ремень для нашего пресса, но на странице доставки всё"
    " ещё написано, что посылка ждёт курьера. На выходные обещают дождь, поэтому ждать мы больше не"
    " можем. Проверьте, пожалуйста, отправил ли её склад.",
    "Chinese": _CHINESE,
    "Japanese": "先週の火曜日に交換用のベルトを注文しましたが、追跡ページではまだ集荷待ちです。"
    "週末は雨の予報なので、これ以上は待てません。倉庫から発送されたかどうか確認していただけますか。",
    "Korean": "지난 화요일에 교체용 벨트를 주문했는데 배송 조회에는 아직도 수거 대기 중이라고"
    " 나옵니다. 주말에 비가 온다고 해서 더는 기다릴 수 없습니다. 창고에서 보냈는지 확인해 주세요.",
    "rare Han": "".join(chr(0x4E00 + int(_RANDOM.random() * 20_000)) for _ in range(300)),
    "emoji": "Hay is in 🎉🎉 great work everyone 👏 rain tomorrow 🌧️ so park the 🚜 inside 🙏 ✅",
    "Python": '''def driest(fields, limit=3):
    """Return the fields that can be baled first."""
    ready = [field for field in fields if field.moisture < MAX_MOISTURE]
    if not ready:
        raise ValueError(f"none of {len(fields)} fields is dry enough")
    return sorted(ready, key=lambda field: (field.moisture, field.name))[:limit]
''',
    "TypeScript": """export async function loadFields(client: ApiClient): Promise<Field[]> {
\tconst response = await client.get(`/farms/${client.farmId}/fields`, { timeout: 5000 });
\tif (!response.ok) {
\t\tthrow new Error("Could not load fields: " + response.statusText);
\t}
\treturn (await response.json()).items.filter((item) => item.area > 0);
}
""",
    "SQL": """SELECT f.name, COUNT(*) AS bales, ROUND(AVG(b.weight_kg), 1) AS mean_weight
FROM fields f JOIN bales b ON b.field_id = f.id
WHERE b.baled_at >= DATE '2025-06-01' AND b.sold IS NOT TRUE
GROUP BY f.name HAVING COUNT(*) > 10 ORDER BY bales DESC LIMIT 20;
""",
    "minified JSON": json.dumps(_ROWS, separators=(",", ":")),
    "JSON": json.dumps(_ROWS),
    "indented JSON": json.dumps(_ROWS, indent=2),
    "escaped JSON": json.dumps({"text": _CHINESE}),
    "log": "".join(
        f"{row['baledAt']} INFO baler.worker finished job={row['id']} in {row['moisture']}s\n"
        for row in _ROWS
    ),
    "UUIDs": "\n".join(str(uuid.UUID(bytes=_noise(16))) for _ in range(40)),
    "hashes": "\n".join(_noise(20).hex() for _ in range(40)),
    "base64": base64.b64encode(_noise(3000)).decode(),
    "base64 of text": base64.b64encode(_ENGLISH.encode()).decode(),
    "padding": "x" * 4000,
}

O200K = {
    "English": 92,
    "German": 54,
    "Spanish": 57,
    "Polish": 73,
    "Russian": 59,
    "Chinese": 98,
    "Japanese": 60,
    "Korean": 54,
    "rare Han": 561,
    "emoji": 26,
    "Python": 86,
    "TypeScript": 81,
    "SQL": 83,
    "minified JSON": 1890,
    "JSON": 2369,
    "indented JSON": 2930,
    "escaped JSON": 438,
    "log": 1160,
    "UUIDs": 921,
    "hashes": 941,
    "base64": 2682,
    "base64 of text": 381,
    "padding": 500,
}

if __name__ == "__main__":
    import tiktoken

    encoding = tiktoken.get_encoding("o200k_base")
    print("O200K =", {kind: len(encoding.encode(text)) for kind, text in SAMPLES.items()})
