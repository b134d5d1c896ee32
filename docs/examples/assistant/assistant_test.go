package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/laneres"
	. "example.com/laneres/docs/examples/internal/servers"
	"github.com/godbus/dbus/v5"
)

const login = dbus.ObjectPath("/org/freedesktop/secrets/collection/login")

// A desktop has a keyring, two servers, a folder for the assistant, and a user.
type desktop struct {
	*testing.T
	*assistant
	bus, folder string
	lanesFile   string
	declared    []laneres.Declaration
	processes   []*Process

	judged    judgement
	judgeErr  error
	yes       bool
	questions []string
	methods   []string // called on the Secret Service
}

func newDesktop(t *testing.T) *desktop {
	hosted, device := Llama{Addr: FreeAddr(t), Window: 4096, Key: Key}, Llama{Addr: FreeAddr(t), Window: 1024}
	bus, keyring := Keyring(t)
	d := &desktop{T: t, bus: bus, folder: t.TempDir(), processes: []*Process{keyring, hosted.Start(t), device.Start(t)}}
	d.declared = []laneres.Declaration{hosted.Lane("hosted", "openai"), device.Lane("device", "openai")}
	d.declared[1].Reserve = 400
	d.lanesFile = LanesFile(t, d.declared...)
	d.restart()
	Eventually(t, "the keyring is open", func() bool { return d.locked() == "false" })
	return d
}

// restart makes a new assistant, which has only the keyring and its folder.
func (d *desktop) restart() {
	bus, err := dbus.Connect(d.bus, dbus.WithOutgoingInterceptor(func(m *dbus.Message) {
		d.methods = append(d.methods, fmt.Sprint(m.Headers[dbus.FieldMember].Value()))
	}))
	Check(d.T, err)
	log, err := os.OpenFile(filepath.Join(d.folder, "log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	Check(d.T, err)
	d.Cleanup(func() { Check(d.T, errors.Join(bus.Close(), log.Close())) })
	lanes, err := laneres.New(d.declared...)
	Check(d.T, err)
	d.methods, d.questions = nil, nil
	d.assistant = &assistant{
		lanes: lanes, keys: newKeyring(bus), consentFile: filepath.Join(d.folder, "consent"), log: slog.New(slog.NewJSONHandler(log, nil)),
		judge: func(context.Context, string) (judgement, error) { return d.judged, d.judgeErr },
		confirm: func(question string) bool {
			d.questions = append(d.questions, question)
			return d.yes
		},
	}
}

func (d *desktop) locked() string {
	locked, _ := d.keys.bus.Object(secrets, login).GetProperty("org.freedesktop.Secret.Collection.Locked")
	return fmt.Sprint(locked.Value())
}

func (d *desktop) signIn() {
	Check(d.T, d.keys.store(d.Context(), "hosted.key", []byte(Key)))
	d.restart()
}

// wantReply checks the lane, and how often so far the user was asked and the key read.
func (d *desktop) wantReply(lane string, questions, reads int) {
	d.Helper()
	answer, served, err := d.reply(d.Context(), "Hello")
	Check(d.T, err)
	const form = "%s answers (%t), after %d questions and %d reads"
	Want(d.T, fmt.Sprintf(form, served, answer != "", len(d.questions), strings.Count(fmt.Sprint(d.methods), "GetSecret")),
		fmt.Sprintf(form, lane, true, questions, reads))
}

func TestNamingTheLaneUnlocksNothing(t *testing.T) {
	d := newDesktop(t)
	d.signIn()
	Check(t, d.remember(laneres.Granted()))
	Check(t, d.keys.call(t.Context(), secretsRoot, "Service.Lock", []dbus.ObjectPath{login}).Err)
	d.methods = nil
	greeting, err := d.greet(t.Context())
	Check(t, err)
	Want(t, greeting, "I am using hosted.")
	Want(t, d.methods, "[SearchItems]")
	Want(t, d.locked(), "true")

	// A turn does ask to unlock. The prompt is dismissed, and the device answers.
	d.wantReply("device", 0, 0)
	Want(t, d.methods, "Prompt")
}

func TestAKeyIsReadOnceAndDeletingItMovesWork(t *testing.T) {
	d := newDesktop(t)
	d.signIn()
	d.yes = true
	for range 3 {
		d.wantReply("hosted", 1, 1)
	}
	item, err := d.keys.find(t.Context(), "hosted.key")
	Check(t, errors.Join(err, d.keys.call(t.Context(), item, "Item.Delete").Err))
	d.wantReply("device", 1, 1)
}

func TestConsentIsAskedForStoredAndHonoured(t *testing.T) {
	d := newDesktop(t)
	d.signIn()
	d.judged.Work = laneres.Bounded
	d.wantReply("device", 0, 0) // nothing to ask
	d.judged.Work = laneres.Open
	d.wantReply("device", 1, 0) // a no
	Want(t, d.questions, "May I use hosted, which is paid")
	d.restart()
	d.wantReply("device", 0, 0) // is not asked again

	Check(t, os.Remove(d.consentFile))
	d.yes = true
	d.wantReply("hosted", 1, 1)
	d.restart()
	d.judgeErr = errors.New("no judgement")
	d.wantReply("device", 0, 0)
	d.judgeErr = nil
	d.wantReply("hosted", 0, 1)

	d.judged.StayOnDevice = true
	d.wantReply("device", 0, 1)
	d.judged.StayOnDevice = false
	d.restart()
	d.wantReply("device", 0, 0)
}

func TestAPlaintextKeyMovesOnlyAfterAYesAndIsWrittenNowhere(t *testing.T) {
	d := newDesktop(t)
	old, content := filepath.Join(t.TempDir(), "old.json"), `{"apiKey": "`+Key+`"}`
	Check(t, os.WriteFile(old, []byte(content), 0o644))
	for _, d.yes = range []bool{false, true} {
		Check(t, d.adopt(t.Context(), old, "hosted.key"))
		present, err := d.keys.Present(t.Context(), "hosted.key")
		Want(t, fmt.Sprint(present, err), fmt.Sprint(d.yes, nil))
	}
	Want(t, d.questions, "old.json:1: apiKey holds a key of 43 characters")
	d.wantReply("hosted", 3, 1)

	after, err := os.ReadFile(old)
	if err != nil || string(after) != content {
		t.Errorf("the file was changed: %v", err)
	}
	written := map[string]string{"questions": fmt.Sprint(d.questions), "keyring value": fmt.Sprintf("%+v", d.keys)}
	for _, folder := range []string{d.folder, d.processes[0].Dir, d.processes[1].Dir, d.processes[2].Dir} {
		Check(t, filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				after, err = os.ReadFile(path)
				written[path] = string(after)
			}
			return err
		}))
	}
	Want(t, written[filepath.Join(d.folder, "log")], "hosted (succeeded)")
	for place, text := range written {
		if strings.Contains(text, Key[3:]) {
			t.Errorf("the key is in %s", place)
		}
	}
}

// The tiny model's opinion is random, but the schema makes it a judgement.
func TestTheProgramJudgesWithAModel(t *testing.T) {
	d := newDesktop(t)
	program := Command(t, Build(t, "assistant"), "-lanes", d.lanesFile)
	program.Env, program.Stdin = append(program.Env, "DBUS_SESSION_BUS_ADDRESS="+d.bus), strings.NewReader("Hello\n")
	out, err := program.CombinedOutput()
	Check(t, err)
	Want(t, string(out), "I am using device.")
	Want(t, string(out), "\n[device] ")
	if strings.Contains(string(out), "not judged") {
		t.Error(string(out))
	}
}
