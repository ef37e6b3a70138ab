package kube

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The first byte of each message of an exec names its stream.
const (
	stdoutStream = 1
	statusStream = 3
)

// maxExecOutput bounds what exec reads.
const maxExecOutput = 1 << 20

// exec runs a command in a pod with one container, and returns what it printed. It only reads a WebSocket, which net/http
// can open; client-go's executor would bring two more protocol libraries into every start of the program.
func (c *Client) exec(ctx context.Context, namespace, pod string, command ...string) (string, error) {
	address := c.CoreV1().RESTClient().Get().Namespace(namespace).Resource("pods").Name(pod).SubResource("exec").Param("stdout", "true")
	for _, word := range command {
		address.Param("command", word)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.URL().String(), nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Connection", "Upgrade")
	request.Header.Set("Upgrade", "websocket")
	request.Header.Set("Sec-WebSocket-Version", "13")
	request.Header.Set("Sec-WebSocket-Key", base64.StdEncoding.EncodeToString([]byte(rand.Text()[:16])))
	request.Header.Set("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
	response, err := c.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	// A connection that has changed its protocol no longer follows the request's context.
	defer context.AfterFunc(ctx, func() { response.Body.Close() })()
	body := bufio.NewReader(io.LimitReader(response.Body, maxExecOutput))
	if response.StatusCode != http.StatusSwitchingProtocols {
		return "", refusal(response.Status, body)
	}
	var output strings.Builder
	for {
		message, err := readMessage(body)
		switch {
		case err != nil:
			return "", fmt.Errorf("the stream ended before the command did: %w", cmp.Or(ctx.Err(), err))
		case len(message) < 2: // Each stream opens with an empty message.
		case message[0] == stdoutStream:
			output.Write(message[1:])
		case message[0] == statusStream:
			var status metav1.Status
			if json.Unmarshal(message[1:], &status) != nil || status.Status != metav1.StatusSuccess {
				return "", errors.New(cmp.Or(status.Message, string(message[1:])))
			}
			return output.String(), nil
		}
	}
}

// refusal reads why there is no stream. The API server says that in a Status, and a kubelet in plain text.
func refusal(code string, body io.Reader) error {
	text, _ := io.ReadAll(body) // The code is an answer by itself.
	var status metav1.Status
	if json.Unmarshal(text, &status) == nil && status.Message != "" {
		return errors.New(status.Message)
	}
	return errors.New(explain(code, strings.TrimSpace(string(text))))
}

// readMessage reads the next data message from a WebSocket server, whose frames are not masked (RFC 6455, section 5).
func readMessage(from io.Reader) ([]byte, error) {
	const finalBit, controlBit, opcodeBits, closeOpcode = 0x80, 0x08, 0x0f, 0x08
	var message []byte
	for {
		var header [2]byte
		if _, err := io.ReadFull(from, header[:]); err != nil {
			return nil, err
		}
		length := uint64(header[1])
		// These two lengths say that the real one follows.
		if width := map[uint64]int{126: 2, 127: 8}[length]; width > 0 {
			var wide [8]byte
			if _, err := io.ReadFull(from, wide[8-width:]); err != nil {
				return nil, err
			}
			length = binary.BigEndian.Uint64(wide[:])
		}
		if length > maxExecOutput {
			return nil, fmt.Errorf("a frame of %d bytes is too long", length)
		}
		payload := make([]byte, length)
		if _, err := io.ReadFull(from, payload); err != nil {
			return nil, err
		}
		if header[0]&opcodeBits == closeOpcode {
			return nil, io.EOF
		}
		if header[0]&controlBit != 0 {
			continue
		}
		if message = append(message, payload...); header[0]&finalBit != 0 {
			return message, nil
		}
	}
}
