package policy

import (
	"strings"

	"example.com/mine-go/haymow"
)

type Policy struct{ haymow.Context }

func New() (*Policy, error) { return &Policy{haymow.NewInner()}, nil }

func (p *Policy) Push(message haymow.Message) error {
	for _, part := range message.Content {
		if text, _ := haymow.AsText(part); strings.Contains(text, "password") {
			return haymow.Reject("no passwords")
		}
	}
	return p.Context.Push(message)
}
