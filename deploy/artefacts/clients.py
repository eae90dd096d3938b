"""The packages of the Go, Java, TypeScript and Rust clients."""

from __future__ import annotations

import json
import re
import shutil
import zipfile
from pathlib import Path

from artefacts.commands import run
from artefacts.source import Source, replace

# An import of the checkout's module, or a link to one of its packages in a comment.
_GO_PATH = re.compile(r'^(?:import |\t)(?:\w+ )?"tensord(?=(?:/\w+)?"$)|\[tensord(?=/)', re.M)


def go(source: Source, output: Path) -> None:
    """Makes the module, in a folder that GOPROXY can name."""
    folder, module, version = source.root / "client/go", source.go_module, f"v{source.version}"
    example = source.root / "examples/go/search.go"
    shutil.rmtree(folder / "tensordpb")
    for test in folder.rglob("*_test.go"):  # They read files outside the module.
        test.unlink()
    for file in (example, *folder.rglob("*.go")):
        text = _GO_PATH.sub(lambda old: old[0].removesuffix("tensord") + module, file.read_text())
        # The module holds no .proto files to generate anything from.
        file.write_text(re.sub(r"(?m)^//go:generate .*\n", "", text))
    run("go", "mod", "edit", f"-module={module}", cwd=folder)
    # The stubs embed go_package behind its length, so they cannot be rewritten as text.
    plugins = [
        {"local": ["go", "tool", plugin], "out": ".", "opt": f"module={module}"}
        for plugin in ("protoc-gen-go", "protoc-gen-go-grpc")
    ]
    template = json.dumps({"version": "v2", "plugins": plugins})
    protocol = ("../../proto", "--path=../../proto/tensord/v1")
    run("buf", "generate", f"--template={template}", *protocol, cwd=folder)
    run("gofmt", "-w", folder, example)
    source.add_readme(folder, "go", "go/search.go")
    source.add_licence(folder)

    escaped = re.sub("[A-Z]", lambda capital: f"!{capital[0].lower()}", module)
    versions = output / "go" / escaped / "@v"
    versions.mkdir(parents=True)
    (versions / "list").write_text(f"{version}\n")
    (versions / f"{version}.info").write_text(json.dumps({"Version": version}) + "\n")
    shutil.copy(folder / "go.mod", versions / f"{version}.mod")
    with zipfile.ZipFile(versions / f"{version}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for pattern in ("go.mod", "go.sum", "README.md", "LICENSE", "**/*.go"):
            for file in sorted(folder.glob(pattern)):
                archive.write(file, f"{module}@{version}/{file.relative_to(folder)}")


def jar(source: Source, output: Path) -> None:
    """Makes the jar, its sources, its Javadoc and its pom, in the layout of a Maven repository."""
    folder, repository = source.root / "client/java", source.repository
    about = folder / "src/main/resources/META-INF"
    about.mkdir(parents=True, exist_ok=True)
    source.add_readme(about, "jar", "java/src/main/java/Search.java")
    elements = [
        f"<url>{repository.url}</url>",
        f"<scm><url>{repository.url}</url><connection>scm:git:{repository.url}</connection></scm>",
        f"<developers><developer><name>{repository.owner}</name></developer></developers>",
    ]
    if source.add_licence(about):
        elements.append("<licenses><license><name>See META-INF/LICENSE</name></license></licenses>")
    replace(folder / "pom.xml", "</description>", "\n  ".join(["</description>", *elements]))
    run("mvn", "--batch-mode", "package", "source:jar-no-fork", "javadoc:jar", cwd=folder)

    published = output / "maven/io/tensord/tensord-client" / source.version
    published.mkdir(parents=True)
    shutil.copy(folder / "pom.xml", published / f"tensord-client-{source.version}.pom")
    for file in folder.glob("target/*.jar"):
        shutil.copy(file, published)


def npm(source: Source, output: Path) -> None:
    folder, url = source.root / "client/node", source.repository.url
    manifest = json.loads((folder / "package.json").read_text())
    del manifest["private"]  # It keeps the checkout from being published by mistake.
    manifest["homepage"] = url
    manifest["repository"] = {"type": "git", "url": f"git+{url}.git", "directory": "client/node"}
    if source.add_licence(folder):
        manifest["license"] = "SEE LICENSE IN LICENSE"
    (folder / "package.json").write_text(json.dumps(manifest, indent=2) + "\n")
    source.add_readme(folder, "npm", "node/search.ts")
    (output / "npm").mkdir()
    run("npm", "ci", "--ignore-scripts", "--prefer-offline", cwd=folder)
    run("npm", "pack", "--pack-destination", output / "npm", cwd=folder)


def crate(source: Source, output: Path) -> None:
    folder = source.root / "client/rust"
    fields = f'repository = "{source.repository.url}"'
    if source.add_licence(folder):
        fields += '\nlicense-file = "LICENSE"'
    replace(folder / "Cargo.toml", "publish = false", fields)
    source.add_readme(folder, "crate", "rust/search.rs")
    # To verify the crate would compile every dependency afresh. tests/languages builds it instead.
    flags = ("--quiet", "--locked", "--no-verify", "--target-dir=target")
    run("cargo", "package", *flags, cwd=folder)
    (output / "cargo").mkdir()
    shutil.copy(folder / f"target/package/tensord-{source.version}.crate", output / "cargo")
