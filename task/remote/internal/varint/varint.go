// Package varint writes and reads the binary fields of package remote's messages.
package varint

import "encoding/binary"

// Append appends each number to b.
func Append(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}

// AppendBytes appends the length of field to b, and then field.
func AppendBytes[T string | []byte](b []byte, field T) []byte {
	return append(Append(b, uint64(len(field))), field...)
}

// A Reader reads fields in the order in which they were appended. If the input ends too soon, the
// Reader sets Failed and returns zero values.
type Reader struct {
	Rest   []byte
	Failed bool
}

// Number reads what Append has written.
func (r *Reader) Number() uint64 {
	n, size := binary.Uvarint(r.Rest)
	if size <= 0 {
		*r = Reader{Failed: true}
		return 0
	}
	r.Rest = r.Rest[size:]
	return n
}

// Bytes reads what AppendBytes has written. The result shares its memory with the input.
func (r *Reader) Bytes() []byte {
	n := r.Number()
	if n > uint64(len(r.Rest)) {
		*r = Reader{Failed: true}
		return nil
	}
	field := r.Rest[:n:n]
	r.Rest = r.Rest[n:]
	return field
}
