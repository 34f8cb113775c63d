{
  description = "Rootless, hash-addressed GPU toolchains, and builds sealed inside them";

  inputs.nixpkgs.url = "nixpkgs/nixos-unstable";

  outputs = { self, nixpkgs }:
    let
      each = make: nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (system: make nixpkgs.legacyPackages.${system} system);
      crate = (builtins.fromTOML (builtins.readFile ./Cargo.toml)).package;
    in
    {
      packages = each (pkgs: _: {
        default = pkgs.rustPlatform.buildRustPackage {
          pname = crate.name;
          inherit (crate) version;
          src = self;
          cargoLock.lockFile = ./Cargo.lock;
          nativeBuildInputs = [ pkgs.installShellFiles ];
          # The other tests run scripts that expect /usr/bin.
          cargoTestFlags = [ "--test" "offline" "properties::" ];
          checkFlags = [ "--skip" "damaged_binary" ];
          postInstall = ''
            $out/bin/gpustore man $out/share/man/man1
            for shell in bash zsh fish; do
              installShellCompletion --cmd gpustore --$shell <($out/bin/gpustore completions $shell)
            done
          '';
          meta = {
            inherit (crate) description;
            license = with pkgs.lib.licenses; [ mit asl20 ];
            mainProgram = "gpustore";
          };
        };
      });

      devShells = each (pkgs: system: {
        default = pkgs.mkShell {
          inputsFrom = [ self.packages.${system}.default ];
          packages = with pkgs; [ clippy micromamba python3 rustfmt shellcheck ];
        };
      });

      checks = each (pkgs: system: {
        package = self.packages.${system}.default;
        format = pkgs.runCommand "gpustore-format" { nativeBuildInputs = [ pkgs.cargo pkgs.rustfmt ]; } ''
          cd ${self} && cargo fmt --check && touch $out
        '';
      });
    };
}
