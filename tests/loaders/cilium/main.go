// Command cilium puts eBPF objects through cilium/ebpf for bpfhone's tests, and prints JSON.
//
//	cilium parse OBJECT                  each program's size in bytes, without the kernel
//	cilium load  OBJECT...               for each object, each program's error or null
//	cilium run   OBJECT PROGRAM HEX...   the verdict and the bytes that each packet gives
//
// Nothing is pinned or attached.
package main

import (
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"reflect"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"github.com/cilium/ebpf/rlimit"
)

var kernelTypes = btf.NewCache()

func main() {
	result, err := dispatch(os.Args[1:])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(result)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func dispatch(args []string) (any, error) {
	if len(args) == 2 && args[0] == "parse" {
		return parse(args[1])
	}
	if err := rlimit.RemoveMemlock(); err != nil {
		return nil, err
	}
	switch {
	case len(args) >= 2 && args[0] == "load":
		return loadAll(args[1:]), nil
	case len(args) >= 3 && args[0] == "run":
		return run(args[1], args[2], args[3:])
	}
	return nil, errors.New("usage: cilium parse|load|run OBJECT ...")
}

func parse(path string) (map[string]uint64, error) {
	spec, err := ebpf.LoadCollectionSpec(path)
	if err != nil {
		return nil, err
	}
	sizes := map[string]uint64{}
	for name, program := range spec.Programs {
		// Encoding resolves the calls between functions.
		if err := program.Instructions.Marshal(io.Discard, program.ByteOrder); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		sizes[name] = program.Instructions.Size()
	}
	return sizes, nil
}

// loadAll gives an object that does not parse a single entry, with an empty name.
func loadAll(paths []string) []map[string]*string {
	var objects []map[string]*string
	for _, path := range paths {
		outcomes := map[string]*string{}
		objects = append(objects, outcomes)
		spec, err := open(path)
		if err != nil {
			outcomes[""] = message(err)
			continue
		}
		for name := range spec.Programs {
			program, err := load(spec, name)
			outcomes[name] = message(err)
			program.Close()
		}
	}
	return objects
}

func message(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	return &text
}

type output struct {
	Verdict uint32 `json:"verdict"`
	Packet  string `json:"packet"`
}

func run(path, name string, packets []string) ([]output, error) {
	spec, err := open(path)
	if err != nil {
		return nil, err
	}
	program, err := load(spec, name)
	if err != nil {
		return nil, err
	}
	defer program.Close()

	var outputs []output
	for _, text := range packets {
		packet, err := hex.DecodeString(text)
		if err != nil {
			return nil, err
		}
		verdict, result, err := program.Test(packet)
		if err != nil {
			return nil, err
		}
		outputs = append(outputs, output{verdict, hex.EncodeToString(result)})
	}
	return outputs, nil
}

func open(path string) (*ebpf.CollectionSpec, error) {
	spec, err := ebpf.LoadCollectionSpec(path)
	if err != nil {
		return nil, err
	}
	for _, table := range spec.Maps {
		table.Pinning = ebpf.PinNone
	}
	// Code for the other byte order computes nonsense here, but the verifier can still judge it.
	spec.ByteOrder = nativeOrder()
	for _, program := range spec.Programs {
		program.ByteOrder = spec.ByteOrder
	}
	return spec, nil
}

// nativeOrder is not binary.NativeEndian, which the library does not recognize.
func nativeOrder() binary.ByteOrder {
	if binary.NativeEndian.Uint16([]byte{1, 0}) == 1 {
		return binary.LittleEndian
	}
	return binary.BigEndian
}

// load loads one program and the maps that it uses, through a struct like those of bpf2go.
func load(spec *ebpf.CollectionSpec, name string) (*ebpf.Program, error) {
	holder := reflect.New(reflect.StructOf([]reflect.StructField{{
		Name: "Program",
		Type: reflect.TypeFor[*ebpf.Program](),
		Tag:  reflect.StructTag(fmt.Sprintf("ebpf:%q", name)),
	}}))
	err := spec.LoadAndAssign(holder.Interface(), &ebpf.CollectionOptions{Cache: kernelTypes})
	return holder.Elem().Field(0).Interface().(*ebpf.Program), err
}
