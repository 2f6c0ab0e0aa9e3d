generator python {
  output_type "python/pydantic"
  output_dir "../"
}

class Address {
  street string @description("street and house number")
  city string @description("town or city")
}

class Line {
  part string @description("the name of the part, singular")
  count int @description("how many are wanted")
  state "new" | "used"
}

class Order {
  rider string @description("full name of who ordered")
  address Address
  lines Line[] @description("one for each kind of part")
  urgent bool @description("whether a deadline is named")
  note string? @description("any other wish")
}

class FindPart {
  tool "find_part" @description("Look a part up in the stock.")
  name string
}

class Said {
  role string
  content string
}

client<llm> Fake {
  provider openai
  options {
    model "gpt-4.1"
    api_key "not-a-key-0123456789"
    base_url env.FAKE_URL
  }
}

function Extract(message: string) -> Order {
  client Fake
  prompt #"
    Extract the workshop order from the message.
    {{ ctx.output_format }}
    {{ _.role("user") }}
    {{ message }}
  "#
}

function NextStep(history: Said[]) -> FindPart | Order {
  client Fake
  prompt #"
    Extract the workshop order from the message.
    {{ ctx.output_format }}
    {% for said in history %}
    {{ _.role(said.role) }}
    {{ said.content }}
    {% endfor %}
  "#
}
