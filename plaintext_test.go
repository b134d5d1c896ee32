package laneres_test

import (
	"fmt"
	"strings"
	"testing"

	. "example.com/laneres"
)

var exposureCases = []struct{ text, name string }{ // KEY stands for each key in turn
	{`{"apiKey": "KEY"}`, "apiKey"},
	{"{\"llm\":{\"access_token\" :\n  \"KEY\",\"n\":1}}", "access_token"},
	{`{"config": "{\"api_key\":\"KEY\"}"}`, "api_key"},
	{`{"api_keys": ["KEY"]}`, "api_keys"},
	{"llm:\n  api-key: KEY # mine\n", "api-key"},
	{"llm:\n  secret: >-\n    KEY\n", "secret"},
	{"api_keys:\n- KEY\n", "api_keys"},
	{"[llm]\r\nauth.token = 'KEY'\r\n", "auth.token"},
	{"\uFEFFexport MISTRAL_KEY=KEY;\n", "MISTRAL_KEY"},
	{"EMPTY_TOKEN=\n# OLD_API_KEY_2=\"KEY\"\n", "OLD_API_KEY_2"},
	{"headers:\n  Authorization: Bearer KEY\n", "Authorization"},
	{"env:\n- name: LLM_TOKEN\n  value: KEY\n", "LLM_TOKEN"},
	{"command: serve --port 80 --api-key KEY\n", "api-key"},
	{"LLM_API_KEY_PROD=KEY", "LLM_API_KEY_PROD"},
	{"A=${LLM_TOKEN:-KEY}", "LLM_TOKEN"},
	{"url = https://h.example/v1?key=KEY&alt=sse", "key"},
}

func TestFindPlaintextByName(t *testing.T) {
	for _, key := range []string{
		madeUpKey("sk-proj-", 164), madeUpKey("", 32), "0f3a9c1d7e5b2a8c4d6e0f1a3b5c7d9e", "3f2b8c1e-9a47-4d06-b5e3-7c1d0a9e8f24",
		madeUpKey("Zm9v+Y/", 42) + "==", "qWeRtYuIoPaSdFgHjKlZxCvB",
	} {
		for _, c := range exposureCases {
			before := c.text[:strings.LastIndex(c.text, "KEY")]
			text := before + key + c.text[len(before)+len("KEY"):]
			want := []Exposure{{Source: "f", Name: c.name, Line: 1 + strings.Count(before, "\n"), Offset: len(before), Length: len(key)}}
			equal(t, text, jsonOf(FindPlaintext("f", []byte(text))), jsonOf(want))
		}
	}
}

func TestFindPlaintextByShape(t *testing.T) {
	for _, key := range []string{
		madeUpKey("sk-", 51), madeUpKey("sk-ant-api03-", 108), madeUpKey("AIza", 39), madeUpKey("gsk_", 56), "hf_" + strings.Repeat("qZ", 17),
		madeUpKey("eyJ", 20) + "." + madeUpKey("eyJ", 40) + "." + madeUpKey("", 43),
	} {
		text := fmt.Sprintf("model: %[1]s\nUse %[1]s.\n\nx=\"a\\n%[1]s\"\ny=${Y:-%[1]s}", key)
		var found []string
		for _, e := range FindPlaintext("f", []byte(text)) {
			equal(t, "extent", text[e.Offset:e.Offset+e.Length], key)
			found = append(found, fmt.Sprint(e.Line, e.Name))
		}
		equal(t, key, strings.Join(found, " "), "1model 2 4x 5Y")
	}
}

const ordinaryConfig = `
OPENAI_API_KEY=${OPENAI_API_KEY_2030_PRODUCTION}
ANTHROPIC_API_KEY=$SECRET0123456789ABC
HF_TOKEN=hf_xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
GROQ_API_KEY=your-api-key-goes-here
OTHER_API_KEY=sk-your-key-here-0000
ZERO_API_KEY=00000000-0000-0000-0000-000000000000
EMPTY_API_KEY=
COMMIT=9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
api_key: os.environ/AZURE_API_KEY_EU2
api_key: "<paste 0123456789abcdef0123>"
api_key: "{{ vault_0123456789abcdef }}"
api_key: not-needed
api_key: sk-1234
api_key: sk-proj-************************abcd
api_key: CHANGEME0123456789
api_key = loadFromTheSystemKeychain2()
api_key_env: OPENAI_API_KEY
secret: projects/123456789012/secrets/llm/versions/3
secret: arn:aws:secretsmanager:eu-west-1:123456789012:secret:llm-Ab3xYz
token: /run/secrets/0123456789abcdef
token: op://vault/0123456789abcdef/key
token:
  something0123456789: 1
max_tokens: 1000000000000
tokenizer: cl100k_base_0123456789
eos_token: "<|end_of_text_0123456789|>"
model_key: claude-3-5-sonnet-20241022
key: Meta-Llama-3.1-405B-Instruct-FP8
key: conversationHistory
cache_key: 9f86d081884c7d659a2feaa0c55ad015
next_page_token: CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA
public_key: MCowBQYDK2VwAyEAq7Zk2Rw9Xb4Tn6Lm
integrity: sha512-q7Zk2Rw9Xb4Tn6Lmq7Zk2Rw9Xb4Tn6Lm==
package: sk-learn-text-classifier-pipeline
setting: hf_hub_download_timeout_seconds
task-0123456789abcdef0123: 1
wheel: hf_xet-1.1.5-cp37-abi3-manylinux2014_x86_64.whl
existingSecret: postgresql15-auth
secretKey: postgresqlPassword
api_key = settings.hostedModelApiKey
LLM_API_KEY_ID=9f86d081884c7d659a2feaa0c55ad015
- name: COMMIT
  value: 9f86d081884c7d659a2feaa0c55ad015
- label: LLM_TOKEN
  value: 9f86d081884c7d659a2feaa0c55ad015
command: serve --no-token --id 9f86d081884c7d659a2feaa0c55ad015
the token 9f86d081884c7d659a2feaa0c55ad015
`

func TestFindPlaintextReadsAWholeList(t *testing.T) {
	for text, want := range map[string]int{
		`{"api_keys": ["#", "#"], "id": "#"}`: 2, "API_KEYS=#,#,#": 3, "api_keys:\n  - #\n  - #\nid: #": 2, "api_key=#,#": 1, "api_keys: # #": 1,
	} {
		equal(t, text, len(FindPlaintext("f", []byte(strings.ReplaceAll(text, "#", madeUpKey("", 32))))), want)
	}
}

// Each of these takes minutes if a scan starts again from every name.
func TestScansAreLinear(t *testing.T) {
	for _, text := range []string{strings.Repeat("key=", 1<<19) + "(", strings.Repeat("token: ", 1<<18), "token=" + strings.Repeat("aaaaaaaaaaaaaa-", 1<<17)} {
		equal(t, text[:16], len(FindPlaintext("f", []byte(text))), 0)
	}
}

func TestFindPlaintextPassesOverOrdinaryConfiguration(t *testing.T) {
	for _, e := range FindPlaintext("f", []byte(ordinaryConfig)) {
		t.Errorf("false alarm on %s", strings.Split(ordinaryConfig, "\n")[e.Line-1])
	}
}

func TestExposureSaysWhereAndWhatToDo(t *testing.T) {
	const advice = " a key of 40 characters in plain text; move it to the key store, then remove it here"
	equal(t, "named", Exposure{Source: ".env", Name: "KEY", Line: 3, Length: 40}.String(), ".env:3: KEY holds"+advice)
	equal(t, "nameless", Exposure{Source: "notes", Length: 40}.String(), "notes: there is"+advice)
}
