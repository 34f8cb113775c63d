_gpustore_hook() {
    eval "$({{gpustore}} hook-env sh)"
}
autoload -Uz add-zsh-hook
add-zsh-hook precmd _gpustore_hook
add-zsh-hook chpwd _gpustore_hook
