package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/laneres"
	. "example.com/laneres/docs/examples/internal/servers"
	"example.com/laneres/docs/examples/provider"
	"github.com/godbus/dbus/v5"
)

const login = dbus.ObjectPath("/org/freedesktop/secrets/collection/login")

// A desktop has a real keyring, a folder for the assistant, and two scripted
// models. Each answers with the number of messages that it was sent.
type desktop struct {
	*testing.T
	bus, folder string
	lanes       []laneres.Declaration
	now         time.Time

	mu       sync.Mutex
	statuses map[string][]int // that "hosted", "device" and "judge" answer with next; the last repeats
	sent     map[string][]string
	methods  []string // called on the Secret Service
}

// The scripted judge knows these words, which the assistant does not.
var meanings = map[string]string{
	"hush": `"stay_local","task":"none"`, "splurge": `"use_cloud","task":"none"`, "who": `"status","task":"none"`,
	"chart": `"map","task":"none"`, "2+2": `"nothing","task":"bounded"`, "between us": `"stay_local","task":"open"`,
}

func (d *desktop) model(name string) string {
	return Serve(d.T, func(w http.ResponseWriter, r *http.Request) {
		var req struct{ Messages []provider.Message }
		Check(d.T, json.NewDecoder(r.Body).Decode(&req))
		d.mu.Lock()
		defer d.mu.Unlock()
		name, last := name, req.Messages[len(req.Messages)-1].Content
		if req.Messages[0].Role == "system" {
			name = "judge"
		}
		d.sent[name] = append(d.sent[name], fmt.Sprint(req.Messages))
		status := http.StatusOK
		if next := d.statuses[name]; len(next) > 0 {
			status, d.statuses[name] = next[0], next[min(1, len(next)-1):]
		}
		if name == "hosted" && r.Header.Get("Authorization") != "Bearer "+Key {
			status = http.StatusUnauthorized
		}
		if status != http.StatusOK {
			w.WriteHeader(status)
		} else if name != "judge" {
			w.Header().Set("Content-Type", "text/event-stream")
			text := strings.Repeat(fmt.Sprintf("I read %d.", len(req.Messages)), 1-strings.Count(last, "silence"))
			_, _ = fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%q},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,"completion_tokens":%d}}`+"\n\n",
				text, 255+strings.Count(last, "essay"))
		} else {
			meaning := `"nothing","task":"open"`
			for word, m := range meanings {
				if strings.Contains(last, word) {
					meaning = m
				}
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"choices":[{"message":{"content":%q}}]}`, `{"asks":`+meaning+`}`)
		}
	})
}

func bareDesktop(t *testing.T) *desktop {
	d := &desktop{T: t, folder: t.TempDir(), now: time.Now(), statuses: map[string][]int{}, sent: map[string][]string{}}
	d.lanes = []laneres.Declaration{
		{ID: "hosted", Cost: laneres.Paid, Window: 8192, Reserve: 256, Quality: 80, Credential: "hosted.key",
			Price: laneres.Price{Input: 3, Output: 15}, Meta: map[string]string{"url": d.model("hosted"), "currency": "$"}},
		{ID: "device", Cost: laneres.Free, Local: true, Window: 2048, Reserve: 256, Quality: 20, Meta: map[string]string{"url": d.model("device")}},
	}
	return d
}

func emptyDesktop(t *testing.T) *desktop {
	d := bareDesktop(t)
	d.bus = Bus(t)
	Keyring(t, d.bus)
	Eventually(t, "the keyring is open", func() bool { return d.locked() == "false" })
	return d
}

// newDesktop has the key in its keyring, and that consent stored, if any.
func newDesktop(t *testing.T, consent string) *desktop {
	d := emptyDesktop(t)
	if Check(t, d.keyring().store(t.Context(), "hosted.key", []byte(Key))); consent != "" {
		d.write("consent", consent)
	}
	return d
}

func (d *desktop) keyring() *keyring {
	if d.bus == "" {
		return newKeyring(nil)
	}
	bus, err := dbus.Connect(d.bus, dbus.WithOutgoingInterceptor(func(m *dbus.Message) {
		d.methods = append(d.methods, fmt.Sprint(m.Headers[dbus.FieldMember].Value()))
	}))
	Check(d.T, err)
	d.Cleanup(func() { Check(d.T, bus.Close()) })
	return newKeyring(bus)
}

func (d *desktop) locked() string {
	locked, _ := d.keyring().bus.Object(secrets, login).GetProperty("org.freedesktop.Secret.Collection.Locked")
	return fmt.Sprint(locked.Value())
}

func (d *desktop) lock() {
	Check(d.T, d.keyring().call(d.Context(), secretsRoot, "Service.Lock", []dbus.ObjectPath{login}).Err)
}

func (d *desktop) write(name, text string) {
	Check(d.T, os.WriteFile(filepath.Join(d.folder, name), []byte(text), 0o644))
}

func (d *desktop) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(d.folder, name))
	return "<" + strings.TrimSpace(string(text)) + ">"
}

// A user types a line whenever the assistant waits for one, and takes two minutes
// over it. The screen shows both sides.
type user struct {
	*desktop
	lines  []string
	screen strings.Builder
}

func (u *user) Read(p []byte) (int, error) {
	if len(u.lines) == 0 {
		return 0, io.EOF
	}
	line := u.lines[0]
	u.lines, u.now = u.lines[1:], u.now.Add(2*time.Minute)
	fmt.Fprintf(&u.screen, "> %.20s\n", line)
	return copy(p, line+"\n"), nil
}

// talk starts the assistant afresh, and returns the screen.
func (d *desktop) talk(lines ...string) string {
	lanes, err := laneres.New(d.lanes...)
	Check(d.T, err)
	u := &user{desktop: d, lines: lines}
	a := &assistant{terminal: terminal{bufio.NewReaderSize(u, 1<<16), &u.screen}, lanes: lanes, keys: d.keyring(), now: func() time.Time { return d.now },
		consentFile: filepath.Join(d.folder, "consent"), settingsFile: filepath.Join(d.folder, "settings")}
	d.methods = nil
	Check(d.T, a.run(d.Context()))
	if strings.Contains(u.screen.String(), Key[3:]) {
		d.Error("the key is on the screen")
	}
	return u.screen.String()
}

func (d *desktop) called(method string) int { return strings.Count(fmt.Sprint(d.methods), method) }

const (
	hosted, device = "I am using hosted, and device for simple work.\n", "I am using device.\n"
	weaker         = "Shall device, which is weaker, answer until a better model can? [yes/no]\n"
	terms          = "This whole conversation would go to hosted, which costs $3 for a million tokens in and $15 out. [yes/no]\n"
)

func TestAConversationMovesWhole(t *testing.T) {
	d := newDesktop(t, "granted")
	Want(t, d.talk("Why?", "2+2", "And so?"), "> Why?\n[hosted] I read 1.\n> 2+2\n[device] I read 3.\n> And so?\n[hosted] I read 5.\n")
	Want(t, d.sent["hosted"][1], "[{user Why?} {assistant I read 1.} {user 2+2} {assistant I read 3.} {user And so?}]")
	Want(t, d.called("GetSecret"), "1")

	Want(t, d.talk(strings.Repeat("a", 1900), "hush", "splurge", "yes"), "stays on this device. "+device)

	const offer = "The conversation is too long for device. Shall I answer without its first 2 messages? [yes/no]\n"
	Want(t, d.talk(strings.Repeat("a", 1900), "Why?", "hush", "More?", "no", "More?", "yes"),
		"> More?\n"+offer+"> no\nI have not answered that.\nLane device holds 1792 tokens of payload, and role chat needs 2087; shorten the work or cut it into parts.\n"+
			"> More?\n"+offer+"> yes\n[device] I read 3.\n")
}

func TestAnAnswerThatIsNotWholeIsSaidToBe(t *testing.T) {
	Want(t, newDesktop(t, "granted").talk("An essay", "Why?", "And silence"), "[hosted] I read 1.\nThat answer was cut off at the longest that hosted may give.\n"+
		"> Why?\n[hosted] I read 3.\n> And silence\n[hosted] \nThat answer is empty.\n")
}

func TestALongMessageIsJudgedInParts(t *testing.T) {
	d := newDesktop(t, "granted")
	Want(t, d.talk(strings.Repeat("é", 1017)), "[hosted] I read 1.")
	Want(t, len(d.sent["judge"]), "2")
	for at := 1400; at < 1560; at += 5 { // wherever the parts meet
		d.write("consent", "granted")
		Want(t, d.talk(strings.Repeat("a", at)+"between us"+strings.Repeat("a", 1700-at)), "stays on this device. "+device+"[device] I read 1.")
	}
}

func TestNoDeadEndWhileALaneCouldServe(t *testing.T) {
	d := newDesktop(t, "")
	Want(t, d.talk("2+2"+strings.Repeat(" 2+2", 600), "yes"), "May I use the cloud from now on, since this device cannot answer that? "+terms)
	Want(t, len(d.sent["hosted"]), "1")
	d.statuses["device"] = []int{404}
	Want(t, d.talk("2+2"), "Lane device lacks its model; repair the setup.\n[hosted] I read 1.")
}

func TestOnlyAWayThatWouldWorkIsOffered(t *testing.T) {
	d, long := newDesktop(t, "granted"), strings.Repeat("a", 3000)
	Want(t, d.talk(long, long, long, "yes"), "a\nThe conversation is too long for hosted. Shall I answer without its first 2 messages? [yes/no]\n> yes\n[hosted] I read 3.\n")
	Want(t, d.talk(long+long+long), "a\nI have not answered that.\nLane hosted holds 7936 tokens")
	d.statuses["hosted"] = []int{400}
	Want(t, d.talk("Why?", "yes"), "> Why?\nLane hosted found a request invalid; repair the setup.\n"+weaker+"> yes\n[device] I read 1.\n")
}

func TestWithTheJudgeDownTheUserDecides(t *testing.T) {
	d := newDesktop(t, "granted")
	d.statuses["judge"] = []int{400}
	const question = "I could not judge that message, so I have not taken it as an instruction. Later messages may still go to the cloud.\n" +
		"I cannot tell whether that message is private. Shall I send it to the cloud, this once? " + terms
	Want(t, d.talk("secret", "no", "hmm", "what?", strings.Repeat("a", 4000), "yes"),
		"> secret\n"+question+"> no\n[device] I read 1.\nI am leaving that message out of the conversation, so that it stays on this device.\n"+
			"> hmm\n"+question+"> what?\nThat was not a yes or a no, so I have done nothing with the message.\n"+
			"> aaaaaaaaaaaaaaaaaaaa\n"+question+"> yes\n[hosted] I read 1.\n")
	Check(t, os.Remove(filepath.Join(d.folder, "consent")))
	Want(t, d.talk("Why?", "yes")+d.read("consent"), "[hosted] I read 1.\n<>")
	d.write("consent", "local-only")
	Want(t, d.talk("splurge"), "Later messages stay on this device, unless you allow the cloud.\n[device] I read 1.")
}

func TestConsentChangesInConversation(t *testing.T) {
	d := newDesktop(t, "")
	const granted = "From now on, I may use the cloud, until you tell me to stop. " + hosted
	Want(t, d.talk("2+2", "Why?", "Yes.")+d.read("consent"), device+"> 2+2\n[device] I read 1.\n> Why?\n"+
		"May I use the cloud from now on, to answer open questions well? "+terms+"> Yes.\n"+granted+"[hosted] I read 3.\n<granted>")
	Want(t, d.talk("use the cloud no more", "hush", "Why?")+d.read("consent"),
		"[hosted] I read 1.\n> hush\nFrom now on, everything stays on this device. "+device+"> Why?\n[device] I read 3.\n<local-only>")
	for _, lines := range [][]string{{"splurge"}, {"splurge", "yes, if it is cheap"}, {"splurge", "splurge"}} {
		Want(t, d.talk(lines...)+d.read("consent"), "nothing has changed.\n<local-only>")
	}
	Want(t, d.talk("splurge", "yes", "Why?")+d.read("consent"), "as you ask? "+terms+"> yes\n"+granted+"> Why?\n[hosted] I read 1.\n<granted>")

	Check(t, os.Remove(filepath.Join(d.folder, "consent")))
	Want(t, d.talk("Why?")+d.read("consent"), "I have not answered that.\nLane hosted is paid")
	Want(t, d.read("consent"), "<>")
	Want(t, d.talk("Why?", "n", "Why?")+d.read("consent"), device+"[device] I read 1.\n> Why?\n[device] I read 3.\n<local-only>")
}

func TestOpenDialogueIsNotHandedDownInSilence(t *testing.T) {
	d := newDesktop(t, "granted")
	d.write("settings", `{"min_quality": 0}`)
	d.statuses["hosted"] = []int{529, 200}
	Want(t, d.talk("Why?"), "> Why?\n[hosted] I read 1.\n")

	d.write("settings", `{"min_quality": 50}`)
	d.statuses["hosted"] = []int{402, 402, 402, 200, 402}
	const spent = "Lane hosted is out of quota; add credit.\n"
	Want(t, d.talk("Why?", "no", "Why?", "yes", "Why?", "Why?", "no"), "> Why?\n"+spent+weaker+"> no\nI have not answered that.\n> Why?\n"+weaker+
		"> yes\n[device] I read 1.\n> Why?\n[hosted] I read 3.\n> Why?\n"+spent+weaker)

	item, _, err := d.keyring().find(t.Context(), "hosted.key")
	Check(t, errors.Join(err, d.keyring().call(t.Context(), item, "Item.Delete").Err))
	Want(t, d.talk("Why?", "yes", "Why?"), "Lane hosted needs the key hosted.key, which is not in the store; add it to the key store.\n"+weaker+
		"> yes\n[device] I read 1.\n> Why?\n[device] I read 3.\n")
}

func TestTheStatusNamesTheLaneThatServes(t *testing.T) {
	d := newDesktop(t, "granted")
	d.statuses["hosted"] = []int{402}
	screen := d.talk(append([]string{"who", "Why?", "yes"}, slices.Repeat([]string{"who", "Why?"}, 15)...)...)
	Want(t, screen, "Hello. "+hosted+"> who\n"+hosted)
	Want(t, fmt.Sprint(strings.Count(screen, "> who\n"+device), strings.Count(screen, "[device]")), "15 16")
}

func TestTheMapShowsWhatIsOnlyAssumed(t *testing.T) {
	d := newDesktop(t, "granted")
	screen := d.talk("Why?", "chart", "And so?")
	Want(t, screen, "> hosted  passed      passed     assumed       passed         assumed\n")
	Want(t, screen, "Go on when you like.\n> And so?\n[hosted] I read 3.\n")
}

func TestADismissedPromptIsNotRaisedAgain(t *testing.T) {
	d := newDesktop(t, "granted")
	d.lock()
	Want(t, d.talk("who", "chart"), "Hello. "+hosted)
	Want(t, fmt.Sprint(d.called("Unlock"), d.locked()), "0true")

	Want(t, d.talk("Why?", "yes", "Why?", "who"), "Lane hosted needs the key hosted.key, and access to it was refused; unlock the key store and allow access.\n"+
		weaker+"> yes\n[device] I read 1.\n> Why?\n[device] I read 3.\n> who\n"+device)
	Want(t, d.called("Prompt"), "1")
	Want(t, d.talk("Why?", "yes", "chart", "splurge", "Why?"), "left locked. Tell me to use the cloud, and I will ask for it again.\n")
	Want(t, d.called("Prompt"), "2")
	Want(t, strings.Count(d.talk("Why?", "yes", "splurge", "Why?"), "access to it was refused"), "2")

	d.write("settings", fmt.Sprintf(plaintext, Key))
	Want(t, d.talk("yes", "yes"), "prompt was dismissed.\nHello. "+device)
}

const plaintext = `{"apiKey": "%s", "min_quality": 50}`

func TestAPlaintextKeyMovesOnlyAfterAYes(t *testing.T) {
	d := emptyDesktop(t)
	d.write("consent", "granted")
	d.write("settings", fmt.Sprintf(plaintext, Key))
	Want(t, d.talk("no")+d.read("settings"), "settings:1: apiKey holds a key of 43 characters")
	Want(t, d.read("settings"), Key)
	Want(t, d.talk("yes", "Why?")+d.read("settings"), "[hosted] I read 1.\n<"+fmt.Sprintf(plaintext, "")+">")

	d.write("settings", fmt.Sprintf(plaintext, Key+"other"))
	Want(t, d.talk("yes", "no", "Why?"), "Shall I replace it? [yes/no]\n> no\nHello. "+hosted+"> Why?\n[hosted] I read 1.")
	Want(t, d.talk("yes", "yes", "Why?"), "Lane hosted had its key rejected; replace the key")
}

func TestMovingKeysLosesNoneAndLeavesNoneBehind(t *testing.T) {
	d := emptyDesktop(t)
	d.write("linked", fmt.Sprintf(`{"oldApiKey": "%s", "apiKey": "%s"}`, Key+"old", Key))
	Check(t, os.Symlink("linked", filepath.Join(d.folder, "settings")))
	Want(t, strings.Count(d.talk("yes", "yes", "yes"), "Shall I move it"), "1")
	Want(t, d.read("linked"), Key+`old", "apiKey": ""}`)
}

// A promptingService stores an item only when its prompt is completed.
type promptingService struct {
	bus     *dbus.Conn
	dismiss bool
	stored  atomic.Bool
}

func (*promptingService) SearchItems(map[string]string) (_, _ []dbus.ObjectPath, _ *dbus.Error) {
	return
}

func (*promptingService) Unlock(paths []dbus.ObjectPath) ([]dbus.ObjectPath, dbus.ObjectPath, *dbus.Error) {
	return paths, noPrompt, nil
}

func (*promptingService) OpenSession(_ string, v dbus.Variant) (dbus.Variant, dbus.ObjectPath, *dbus.Error) {
	return v, "/session", nil
}

func (*promptingService) CreateItem(map[string]dbus.Variant, secret, bool) (item, prompt dbus.ObjectPath, _ *dbus.Error) {
	return "/", "/prompt", nil
}

func (s *promptingService) Prompt(string) *dbus.Error {
	s.stored.Store(!s.dismiss)
	_ = s.bus.Emit("/prompt", "org.freedesktop.Secret.Prompt.Completed", s.dismiss, dbus.MakeVariant(""))
	return nil
}

func TestAPromptFromCreateItemIsCompleted(t *testing.T) {
	for dismiss, want := range map[bool]string{false: "no longer in the file", true: "I cannot move it: the keyring's prompt was dismissed"} {
		d := bareDesktop(t)
		d.bus = Bus(t)
		service := &promptingService{bus: d.keyring().bus, dismiss: dismiss}
		for path, kind := range map[dbus.ObjectPath]string{secretsRoot: "Service", secretsRoot + "/aliases/default": "Collection", "/prompt": "Prompt"} {
			Check(t, service.bus.Export(service, path, "org.freedesktop.Secret."+kind))
		}
		_, err := service.bus.RequestName(secrets, 0)
		Check(t, err)
		d.write("settings", fmt.Sprintf(plaintext, Key))
		Want(t, d.talk("yes"), want)
		Want(t, fmt.Sprint(service.stored.Load(), strings.Contains(d.read("settings"), Key)), fmt.Sprint(!dismiss, dismiss))
	}
}

func TestWithNoKeyringLocalWorkRuns(t *testing.T) {
	d := bareDesktop(t)
	d.write("settings", fmt.Sprintf(plaintext, Key))
	Want(t, d.talk("2+2", "Why?", "yes"), "I cannot move it: there is no keyring.\nHello. "+device+"> 2+2\n[device] I read 1.\n"+
		"> Why?\nLane hosted needs the key hosted.key, and the key store failed; repair the setup.\n"+weaker+"> yes\n[device] I read 3.\n")
}

// The tiny model's opinion is random, but the schema makes it a judgement.
func TestTheProgramJudgesWithARealModel(t *testing.T) {
	server := Llama{Addr: FreeAddr(t), Window: 2048}
	process, lane := server.Start(t), server.Lane("device", "openai")
	lane.Reserve = 400
	program := Command(t, Build(t, "assistant"), "-lanes", LanesFile(t, lane))
	program.Env = append(program.Env, "DBUS_SESSION_BUS_ADDRESS=unix:path="+filepath.Join(program.Dir, "no-bus"))
	program.Stdin = strings.NewReader(strings.Repeat("2+2\n", 12))
	out, err := program.CombinedOutput()
	Check(t, err)
	Want(t, string(out), "Hello. "+device)
	Want(t, process.Log(), "eval time")
	if strings.Count(string(out), "\n") < 3 || strings.Contains(string(out), "could not judge") {
		t.Error("a message was not judged:\n" + string(out))
	}
}
