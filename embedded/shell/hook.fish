function _gpustore_hook --on-event fish_prompt --on-variable PWD
    {{gpustore}} hook-env fish | source
end
