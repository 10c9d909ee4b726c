package taskdebug

import (
	"encoding/binary"
	"iter"
)

// A field is one of a protocol buffer message. It is either a number or some bytes.
type field struct {
	number uint64
	bytes  []byte
}

// fields yields the tag and value of each field in a message that runtime/pprof has written.
// That package uses only these two wire types. A protobuf library would be a heavy dependency
// for every program that has the debug page.
func fields(message []byte) iter.Seq2[uint64, field] {
	const lengthDelimited = 2
	return func(yield func(uint64, field) bool) {
		for rest := message; len(rest) > 0; {
			key, keySize := binary.Uvarint(rest)
			number, size := binary.Uvarint(rest[keySize:])
			rest = rest[keySize+size:]
			value := field{number: number}
			if key&7 == lengthDelimited {
				value, rest = field{bytes: rest[:number]}, rest[number:]
			}
			if !yield(key>>3, value) {
				return
			}
		}
	}
}

// numberIn returns the field of message that has this tag, or zero.
func numberIn(message []byte, tag uint64) uint64 {
	for found, value := range fields(message) {
		if found == tag {
			return value.number
		}
	}
	return 0
}

// appendPacked appends the elements of a repeated number, in the packed encoding.
func (f field) appendPacked(packed []byte) []byte {
	if f.bytes == nil {
		return binary.AppendUvarint(packed, f.number)
	}
	return append(packed, f.bytes...)
}

// unpack yields the numbers that appendPacked has put together.
func unpack(packed []byte) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for rest := packed; len(rest) > 0; {
			number, size := binary.Uvarint(rest)
			if !yield(number) {
				return
			}
			rest = rest[size:]
		}
	}
}
