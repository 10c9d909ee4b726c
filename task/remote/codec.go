package remote

import (
	"fmt"

	"github.com/cotask/cotask/task"
)

func encode[T any](d *definition, what string, v T) ([]byte, error) {
	encoded, err := d.marshal(&v)
	if err != nil {
		return nil, task.Permanent(fmt.Errorf("remote: the %s of %q: %w: %w", what, d.name, ErrEncoding, err))
	}
	return encoded, nil
}

func decode[T any](d *definition, what string, encoded []byte) (zero T, err error) {
	var v T
	if err := d.unmarshal(encoded, &v); err != nil {
		return zero, task.Permanent(fmt.Errorf("remote: the %s of %q: %w: %w", what, d.name, ErrEncoding, err))
	}
	return v, nil
}

func tooLarge(d *definition, what string, size, most int) error {
	return task.Permanent(fmt.Errorf("remote: the %s of %q is %w: %d bytes, of at most %d", what, d.name, ErrTooLarge, size, most))
}
